apiVersion: clusterwarden.io/v1alpha1
kind: PolicyTest
metadata:
  name: rollout
spec:
  policy: [../rollout.yaml]
  cases:
    - name: production only warns
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: [], wouldDeny: [label-required]}
    - name: staging denies
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          namespace: argocd-staging
          labels: {argocd.argoproj.io/secret-type: cluster}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: [label-required]}
    - name: staging admits a labelled cluster
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          namespace: argocd-staging
          labels: {argocd.argoproj.io/secret-type: cluster, env: dev}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: [], warn: []}
