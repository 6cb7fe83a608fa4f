apiVersion: clusterwarden.io/v1alpha1
kind: PolicyTest
metadata:
  name: required-owner
spec:
  policy: [../required-owner.yaml]
  cases:
    - name: no owner
      secret: &unowned
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: [label-required]}
    - name: an owner and a contact
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, team: shop}
          annotations: {example.com/contact: shop@example.com}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: []}
    - name: a stored Secret without one can still be updated
      previous: *unowned
      secret: *unowned
      expect: {deny: [], warn: [label-required]}
