apiVersion: clusterwarden.io/v1alpha1
kind: PolicyTest
metadata:
  name: project-per-team
spec:
  policy: [../project-per-team.yaml]
  cases:
    - name: in the project of its team
      secret: &shop
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, team: shop}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
          project: shop
      expect: {deny: []}
    - name: in the project of another
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, team: shop}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
          project: billing
      expect: {deny: [custom/own-project]}
    - name: moved by a team
      previous: *shop
      secret: &billing
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, team: billing}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
          project: billing
      requester: {username: developer, groups: [billing]}
      expect: {deny: [custom/platform-moves-clusters]}
    - name: moved by the platform team
      previous: *shop
      secret: *billing
      requester: {username: operator, groups: [platform]}
      expect: {deny: []}
