# yaml-language-server: $schema=../../../docs/policy.schema.json
# Managed clusters only, reached with Argo CD's cloud identity and no stored credential.
apiVersion: clusterwarden.io/v1alpha1
kind: Policy
spec:
  servers:
    allowed:
      - https://kubernetes.default.svc
      - https://*.eks.amazonaws.com
      - https://*.gke.goog
      - https://*.azmk8s.io
  exec:
    allowed:
      - {command: argocd-k8s-auth, args: [gcp], env: {}}
      - command: argocd-k8s-auth
        args: [azure]
        env: {AAD_LOGIN_METHOD: workloadidentity, AZURE_CLIENT_ID: "*", AZURE_TENANT_ID: "*"}
  custom:
    - id: no-stored-credential
      expression: >-
        cluster.inCluster || cluster.auth in ["aws", "exec"] && !cluster.tls.hasClientCertificate
      message: the cluster does not use Argo CD's cloud identity alone
      fix: use awsAuthConfig or argocd-k8s-auth
