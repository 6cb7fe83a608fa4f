# yaml-language-server: $schema=../../../docs/policy.schema.json
# Verified TLS to known servers, and labels that ApplicationSets can rely on.
apiVersion: clusterwarden.io/v1alpha1
kind: Policy
spec:
  profile: restricted
  labels:
    required:
      env: [dev, staging, prod]
      team: []
    defaults: {tier: standard}
  servers:
    allowed:
      - https://kubernetes.default.svc
      - https://*.k8s.example.com:6443
  exemptions:
    - rules: [tls-insecure]
      secrets: ["argocd/lab-*"]
      until: 2027-03-01
      reason: the lab has no CA yet
