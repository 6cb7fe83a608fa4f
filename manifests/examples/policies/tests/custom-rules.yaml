apiVersion: clusterwarden.io/v1alpha1
kind: PolicyTest
metadata:
  name: custom-rules
spec:
  policy: [../custom-rules.yaml]
  cases:
    - name: production without a project
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: prod}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: [custom/prod-has-project]}
    - name: a system namespace
      secret: &dev
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: dev}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
          namespaces: kube-system
      expect: {deny: [], warn: [custom/no-system-namespaces]}
    - name: a developer promotes a cluster
      requester: {username: developer}
      previous: *dev
      secret: &prod
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: prod}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
          project: shop
      expect: {deny: [custom/platform-changes-env]}
    - name: the platform team does
      requester: {username: operator, groups: [platform]}
      previous: *dev
      secret: *prod
      expect: {deny: []}
