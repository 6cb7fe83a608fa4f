apiVersion: clusterwarden.io/v1alpha1
kind: PolicyTest
metadata:
  name: terraform
spec:
  policy: [../terraform.yaml]
  cases:
    - name: Terraform creates
      requester: {username: "system:serviceaccount:ci:terraform"}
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
      expect: {deny: [], warn: []}
    - name: Terraform updates
      requester: {username: "system:serviceaccount:ci:terraform"}
      previous: *dev
      secret: *dev
      expect: {deny: [], warn: []}
    - name: a person creates
      requester: {username: developer}
      secret: *dev
      expect: {deny: [managed-by]}
