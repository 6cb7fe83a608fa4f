{{/* RBAC rules, grouped by where they apply. rbac.yaml binds them. */}}

{{/* In every watched namespace. */}}
{{- define "clusterwarden.rules.watched" -}}
# Index the cluster Secrets, and notice when a source's Secret changes. RBAC cannot select by label.
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
# Know which Applications and projects depend on a cluster before it changes or goes.
- apiGroups: [argoproj.io]
  resources: [applications, applicationsets, appprojects]
  verbs: [list, watch]
# Learn whether the ApplicationSet controller follows a set's applicationsSync, from its settings.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [argocd-cmd-params-cm]
  verbs: [list, watch]
# Likewise from its flags. RBAC cannot select by label.
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch]
# Confirm that a project is missing before denying for it.
- apiGroups: [argoproj.io]
  resources: [appprojects]
  verbs: [get]
# Report what happened, and read back what was already reported.
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, list]
{{- if not .reconcilesApart }}
# Audit: keep its results in reports, in whichever group is installed.
- apiGroups: [openreports.io]
  resources: [reports]
  verbs: [list, create, patch, delete]
- apiGroups: [wgpolicyk8s.io]
  resources: [policyreports]
  verbs: [list, create, patch, delete]
{{- end }}
{{- if include "clusterwarden.webhook" . }}
# Webhook: confirm a suspected duplicate against the live Secret, and audit one that changed.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
{{- end }}
{{- if include "clusterwarden.reconciler" . }}
# Reconciler: read sources' kubeconfigs, and write the generated cluster Secrets.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, update, delete]
# Reconciler: follow registrations, and create one for each discovered source.
- apiGroups: [clusterwarden.io]
  resources: [clusterregistrations]
  verbs: [get, list, watch, create]
# Reconciler: say why a cluster is or is not registered.
- apiGroups: [clusterwarden.io]
  resources: [clusterregistrations/status]
  verbs: [patch]
# Reconciler: discover Cluster API clusters.
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters]
  verbs: [get, list, watch]
# Reconciler: discover ClusterProfiles.
- apiGroups: [multicluster.x-k8s.io]
  resources: [clusterprofiles]
  verbs: [get, list, watch]
# Reconciler: discover GKEClusters.
- apiGroups: [clusterwarden.io]
  resources: [gkeclusters]
  verbs: [get, list, watch]
{{- range .Values.crossplane }}
# Reconciler: discover Crossplane clusters.
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [get, list, watch]
{{- end }}
{{- $sources := get .Values.policy "sources" | default dict }}
{{- $presets := .Files.Get "files/presets.yaml" | fromYaml }}
{{- range $sources.presets | default list | uniq }}
{{- $rule := get $presets . }}
# Reconciler: discover the clusters of the preset {{ . }}.
- apiGroups: {{ toJson $rule.apiGroups }}
  resources: {{ toJson $rule.resources }}
  verbs: [get, list, watch]
{{- end }}
{{- range .Values.customSources }}
# Reconciler: discover the clusters of a kind that the policy defines.
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [get, list, watch]
{{- end }}
{{- if get ($sources.gardener | default dict) "namespaces" }}
# Reconciler: discover Gardener's Shoots.
- apiGroups: [core.gardener.cloud]
  resources: [shoots]
  verbs: [get, list, watch]
# Reconciler: request a credential for a Shoot, to mint a token with.
- apiGroups: [core.gardener.cloud]
  resources: [shoots/adminkubeconfig]
  verbs: [create]
# Reconciler: read a Shoot's CA.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get]
{{- end }}
{{- end }}
{{- end }}

{{/* On cluster-scoped objects, which no Role can grant. */}}
{{- define "clusterwarden.rules.cluster" -}}
# Enforce the Guardrails.
- apiGroups: [clusterwarden.io]
  resources: [guardrails]
  verbs: [list, watch]
{{- if not .reconcilesApart }}
# Audit: say whether each Guardrail is in force, and what it finds.
- apiGroups: [clusterwarden.io]
  resources: [guardrails/status]
  verbs: [patch]
{{- end }}
{{- if include "clusterwarden.selfManaged" . }}
# Webhook: publish its CA in caBundle, and restore it if it is blanked.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [clusterwarden]
  verbs: [get, list, watch, patch]
{{- end }}
{{- if include "clusterwarden.reconciler" . }}
# Reconciler: tell a source that was deleted from one whose CRD is being removed.
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get]
# Reconciler: likewise for a source that an aggregated API serves.
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [get]
# Reconciler: the UID of kube-system names this hub's tokens apart from another hub's.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
{{- end }}
{{- if include "clusterwarden.webhook" . }}
# Webhook: let a protected Secret go when its whole namespace is being deleted.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
{{- end }}
{{- end }}

{{/* In clusterwarden's own namespace. */}}
{{- define "clusterwarden.rules.own" -}}
# Elect the replica that writes, and claim servers and names across replicas.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
# Start the ConfigMaps that are named below. RBAC cannot limit a create by name.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
# Save the last policy that loaded, for a new Pod whose own does not.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [clusterwarden-last-good-policy]
  verbs: [get, update]
# Report a rejected policy, and a token that stays when its registration's namespace has gone.
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- if include "clusterwarden.webhook" . }}
# Webhook: release claims, and sweep up those that lapsed.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, delete]
{{- end }}
{{- if include "clusterwarden.webhook" . }}
# Webhook: dry-run the self-test, and store a first certificate. RBAC cannot limit a create by name.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create]
{{- end }}
{{- if include "clusterwarden.selfManaged" . }}
# Webhook: share the certificate between replicas, and rotate it.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [clusterwarden-tls]
  verbs: [get, list, watch, update]
{{- end }}
{{- if include "clusterwarden.reconciler" . }}
# Reconciler: note recent removals, so that a restart does not refill the budget.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [clusterwarden-removals]
  verbs: [get, update]
# Reconciler: note each token before it is minted or replaced, so that a crash loses none.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [clusterwarden-tokens]
  verbs: [get, patch]
{{- end }}
{{- end }}

{{/* The same three groups for the GKE controller. */}}
{{- define "clusterwarden.rules.gke.watched" -}}
# Follow GKEClusters, and keep a record and a finalizer on each.
- apiGroups: [clusterwarden.io]
  resources: [gkeclusters]
  verbs: [get, list, watch, patch]
# Say what state each cluster is in.
- apiGroups: [clusterwarden.io]
  resources: [gkeclusters/status]
  verbs: [patch]
# Find each cluster's project and credentials.
- apiGroups: [clusterwarden.io]
  resources: [gcpproviders]
  verbs: [get, list, watch]
# Read keys, write connection Secrets, and see whether a cluster has left Argo CD.
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch, create, update]
# Report what happened.
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "clusterwarden.rules.gke.cluster" -}}
# The UID of kube-system tells this hub's clusters from another hub's.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
{{- end }}

{{- define "clusterwarden.rules.gke.own" -}}
# Start the Lease that is named below. RBAC cannot limit a create by name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
# Elect the replica that calls Google.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [clusterwarden-gke]
  verbs: [get, update]
{{- end }}
