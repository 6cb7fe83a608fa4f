apiVersion: v2
name: clusterwarden
description: Guards and generates the Secrets that register clusters with Argo CD
type: application
version: 0.1.0
appVersion: 0.1.0
# matchConditions became stable in 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [argocd, admission-webhook, cluster-api, gitops]
