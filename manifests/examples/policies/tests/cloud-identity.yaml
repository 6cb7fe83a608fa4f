apiVersion: clusterwarden.io/v1alpha1
kind: PolicyTest
metadata:
  name: cloud-identity
spec:
  policy: [../cloud-identity.yaml]
  cases:
    - name: AWS
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster}
        stringData:
          name: shop
          server: https://a.eu.eks.amazonaws.com
          config: '{"awsAuthConfig": {"clusterName": "a"}}'
      expect: {deny: [], warn: []}
    - name: a stored token
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster}
        stringData:
          name: shop
          server: https://a.eu.eks.amazonaws.com
          config: '{"bearerToken": "t"}'
      expect: {deny: [custom/no-stored-credential]}
    - name: Azure with a workload identity
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster}
        stringData:
          name: shop
          server: https://a.azmk8s.io
          config: '{"execProviderConfig": {"command": "argocd-k8s-auth", "args": ["azure"], "env": {"AAD_LOGIN_METHOD": "workloadidentity"}, "apiVersion": "client.authentication.k8s.io/v1beta1"}}'
      expect: {deny: [], warn: []}
    - name: Azure with a service principal
      secret:
        apiVersion: v1
        kind: Secret
        metadata:
          name: cluster-shop
          labels: {argocd.argoproj.io/secret-type: cluster}
        stringData:
          name: shop
          server: https://a.azmk8s.io
          config: '{"execProviderConfig": {"command": "argocd-k8s-auth", "args": ["azure"], "env": {"AAD_LOGIN_METHOD": "spn"}, "apiVersion": "client.authentication.k8s.io/v1beta1"}}'
      expect: {deny: [exec-not-allowed]}
