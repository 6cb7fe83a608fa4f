apiVersion: clusterwarden.io/v1alpha1
kind: PolicyTest
metadata:
  name: change-freeze
spec:
  policy: [../change-freeze.yaml]
  cases:
    - name: added during the freeze
      now: 2027-12-24T12:00:00Z
      requester: {username: developer}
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
      expect: {deny: [custom/frozen]}
    - name: deleted during the freeze
      now: 2027-12-24T12:00:00Z
      requester: {username: developer}
      operation: DELETE
      secret: *prod
      expect: {deny: [custom/frozen]}
    - name: a new token and a default label during the freeze
      now: 2027-12-24T12:00:00Z
      requester: {username: developer}
      previous: *prod
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: prod, tier: standard}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "new"}'
      expect: {deny: []}
    - name: relabelled during the freeze
      now: 2027-12-24T12:00:00Z
      requester: {username: developer}
      previous: *prod
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster, env: dev}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "t"}'
      expect: {deny: [custom/frozen]}
    - name: deleted in an incident
      now: 2027-12-24T12:00:00Z
      requester: {username: responder, groups: [incident-response]}
      operation: DELETE
      secret: *prod
      expect: {deny: []}
    - name: added afterwards
      now: 2028-01-03T00:00:00Z
      requester: {username: developer}
      secret: *prod
      expect: {deny: []}
