apiVersion: clusterwarden.io/v1alpha1
kind: PolicyTest
metadata:
  name: production
spec:
  policy: [../production.yaml]
  cases:
    - name: a known server
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: prod, team: shop}
        stringData:
          name: shop
          server: https://shop.k8s.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: [], warn: []}
    - name: an unknown server
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: prod, team: shop}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: [server-not-allowed]}
    - name: an unknown environment
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: qa, team: shop}
        stringData:
          name: shop
          server: https://shop.k8s.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: [label-required]}
    - name: unverified TLS
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: prod, team: shop}
        stringData:
          name: shop
          server: https://shop.k8s.example.com:6443
          config: '{"bearerToken": "t", "tlsClientConfig": {"insecure": true}}'
      expect: {deny: [tls-insecure]}
    - name: unverified TLS in the lab
      now: 2027-03-01T23:00:00Z
      secret: &lab
        apiVersion: v1
        kind: Secret
        metadata:
          name: lab-1
          labels: {argocd.argoproj.io/secret-type: cluster, env: prod, team: shop}
        stringData:
          name: shop
          server: https://shop.k8s.example.com:6443
          config: '{"bearerToken": "t", "tlsClientConfig": {"insecure": true}}'
      expect: {deny: []}
    - name: the lab after its exemption
      now: 2027-03-02T00:00:00Z
      secret: *lab
      expect: {deny: [tls-insecure]}
