# yaml-language-server: $schema=../../../docs/policy.schema.json
# For a hub that already has clusters: enforce on the staging Argo CD, and only warn on the
# production one until its findings are mended.
apiVersion: clusterwarden.io/v1alpha1
kind: Policy
spec:
  instances:
    - {namespace: argocd, mode: warn}
    - {namespace: argocd-staging, mode: enforce}
  labels:
    required: {env: []}
  restore:
    users: ["system:serviceaccount:velero:velero"]
