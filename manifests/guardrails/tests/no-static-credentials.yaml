apiVersion: clusterwarden.io/v1alpha1
kind: PolicyTest
metadata:
  name: no-static-credentials
spec:
  policy: [../no-static-credentials.yaml]
  cases:
    - name: a token with no end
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
      expect: {deny: [custom/short-lived]}
    - name: a token for an hour
      now: 2027-01-15T08:10:00Z
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"bearerToken": "e30.eyJpYXQiOjE4MDAwMDAwMDAsImV4cCI6MTgwMDAwMzYwMH0.eA"}'
      expect: {deny: []}
    - name: a cloud identity
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster}
        stringData:
          name: shop
          server: https://shop.example.com:6443
          config: '{"awsAuthConfig": {"clusterName": "shop"}}'
      expect: {deny: []}
