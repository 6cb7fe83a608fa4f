# yaml-language-server: $schema=../../../docs/policy.schema.json
# Clusters come from Terraform or from Argo CD, and no plan ever shows a change of ours.
apiVersion: clusterwarden.io/v1alpha1
kind: Policy
spec:
  managedBy:
    allowed:
      - system:serviceaccount:ci:terraform
      - system:serviceaccount:argocd:*
  labels:
    required: {env: []}
  mutation:
    skip:
      users: ["system:serviceaccount:ci:terraform"]
