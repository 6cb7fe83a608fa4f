# The `spec` of the policy. A change is reloaded without a restart.
# With `mode: audit` the webhooks also fail open.
policy: {}

# Run one component, `webhook` or `reconciler`, with only its rights. Empty runs both.
only: ""
# Run both components, as two Deployments with separate rights. Each has `replicas` Pods.
split: false

# Before an install or upgrade, a hook runs the new image on the new policy.
# auto:   when Helm sees a Node. `helm template` and Argo CD see none.
# always: for Argo CD, which runs the hook before each sync.
# never:  for an installer who may not list Nodes or create Jobs.
preflight: auto

# Limit the rights, the watches and the webhooks to these namespaces. Empty means all.
# List Argo CD's namespace and every namespace that holds sources. They must exist.
watchNamespaces: []

# Writes by these identities skip the webhooks, even while no replica is running.
breakGlass:
  groups: ["clusterwarden:break-glass"]
  users: []

certificates:
  # self-managed: clusterwarden issues and rotates its own, in the Secret clusterwarden-tls.
  # cert-manager: cert-manager issues them and injects the CA.
  # files:        you supply `secretName` and `caBundle`.
  mode: self-managed
  # cert-manager: an issuer that fills in ca.crt. Empty creates a private CA.
  issuerRef: {}
  # files: a kubernetes.io/tls Secret for clusterwarden.<namespace>.svc.
  secretName: ""
  # files: the CA that signed it, as PEM.
  caBundle: ""

# Lets clusters register themselves by invitation, in the namespace clusterwarden-join.
# With `watchNamespaces`, list that namespace too.
join:
  enabled: true

# The port that the API server reaches on the Pod. This is the kubelet's, which the firewall of a
# private GKE cluster already opens to the control plane. Change it on Fargate or with hostNetwork.
webhookPort: 10250
metricsPort: 8080
# For a control plane that cannot reach Pod addresses, as on EKS with an overlay network.
# Each replica then needs a node of its own, and `webhookPort` must be changed.
hostNetwork: false

# The `providers` of the standard ClusterProfile provider file, such as
#   - {name: google, execConfig: {command: argocd-k8s-auth, args: [gcp], apiVersion: ...}}
# They are stored in a ConfigMap, so put no credential in them.
clusterProfileProviders: []

# The Crossplane kinds that the reconciler may read.
crossplane:
  - apiGroups: [container.gcp.upbound.io, container.gcp.m.upbound.io, container.gcp.crossplane.io]
    resources: [clusters]
  - apiGroups: [eks.aws.upbound.io, eks.aws.m.upbound.io]
    resources: [clusterauths]
  - apiGroups: [containerservice.azure.upbound.io, containerservice.azure.m.upbound.io]
    resources: [kubernetesclusters]

# The kinds under policy.sources.custom that it may read, in the same form. A preset needs no entry.
customSources: []

# The controller that creates and deletes GKE clusters, with its CRDs. See docs/gke.md.
gke:
  enabled: false
  # The namespaces whose GCPProviders may use the controller's own Google identity.
  workloadIdentityNamespaces: []
  # For its ServiceAccount, clusterwarden-gke, such as iam.gke.io/gcp-service-account.
  serviceAccountAnnotations: {}
  # Empty means https://container.googleapis.com.
  endpoint: ""
  replicas: 1
  resources:
    requests: {cpu: 10m, memory: 48Mi}
    limits: {memory: 256Mi}
  # The `env` below is not passed to it.
  env: []

image:
  # No image is published. Build one, push it, and name it here.
  repository: clusterwarden
  # Empty means the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# docs/performance.md says how these grow with the fleet.
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}
env: []
podAnnotations: {}
podLabels: {}
# The image's own user is 65532. None is named here, so that OpenShift can assign one.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# Limits who may connect. Egress stays open, since workload clusters can be anywhere.
networkPolicy:
  enabled: false
  # NetworkPolicy peers. Empty admits any source to that port.
  webhookFrom: []
  metricsFrom: []

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The alerts in files/alerts.yaml. Needs the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}

# files/dashboard.json in a ConfigMap, labelled for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
