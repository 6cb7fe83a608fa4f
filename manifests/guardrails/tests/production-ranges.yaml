apiVersion: clusterwarden.io/v1alpha1
kind: PolicyTest
metadata:
  name: production-ranges
spec:
  policy: [../production-ranges.yaml]
  cases:
    - name: inside the range
      secret: &inside
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: prod}
        stringData:
          name: shop
          server: https://10.21.0.7:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: []}
    - name: a production name
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: prod}
        stringData:
          name: shop
          server: https://shop.prod.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: []}
    - name: a name that only looks like the range
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: prod}
        stringData:
          name: shop
          server: https://10.21.evil.example:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: [server-not-allowed]}
    - name: staging may be anywhere
      secret: &staging
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: staging}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: []}
    - name: dropping the label while moving
      previous: *inside
      secret: *staging
      expect: {deny: [server-not-allowed, custom/stays-in-production]}
