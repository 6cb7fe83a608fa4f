{{/* Names are fixed, since the binary finds its own objects by them: one release to a cluster. */}}

{{- define "clusterwarden.labels" -}}
app.kubernetes.io/name: clusterwarden
{{- end }}

{{/* The metadata of a cluster-scoped object. */}}
{{- define "clusterwarden.clusterMetadata" -}}
name: {{ .name | default "clusterwarden" }}
labels:
  {{- include "clusterwarden.labels" . | nindent 2 }}
{{- end }}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "clusterwarden.metadata" -}}
name: {{ .name | default "clusterwarden" }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "clusterwarden.labels" . | nindent 2 }}
{{- end }}

{{/* Each of these is "true" or empty. */}}
{{- define "clusterwarden.webhook" }}{{ if ne .Values.only "reconciler" }}true{{ end }}{{ end }}
{{- define "clusterwarden.reconciler" }}{{ if ne .Values.only "webhook" }}true{{ end }}{{ end }}
{{- define "clusterwarden.selfManaged" }}
{{- if and (include "clusterwarden.webhook" .) (eq .Values.certificates.mode "self-managed") }}true{{ end }}
{{- end }}

{{/* The Secret to mount a certificate from, if there is one. */}}
{{- define "clusterwarden.mountedCertificate" }}
{{- if include "clusterwarden.webhook" . }}
{{- if eq .Values.certificates.mode "cert-manager" }}clusterwarden-serving{{ end }}
{{- if eq .Values.certificates.mode "files" }}{{ .Values.certificates.secretName }}{{ end }}
{{- end }}
{{- end }}

{{- define "clusterwarden.image" }}
{{- .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* Where a Pod may run, and how it gets its image. */}}
{{- define "clusterwarden.placement" }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{- dict $key . | toYaml | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "clusterwarden.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* The files that a Pod mounts, as the data of a ConfigMap. */}}
{{- define "clusterwarden.files" -}}
policy.yaml: |
  apiVersion: clusterwarden.io/v1alpha1
  kind: Policy
  {{- dict "spec" .Values.policy | toYaml | nindent 2 }}
{{- with .Values.clusterProfileProviders }}
providers.json: {{ dict "providers" . | toJson | quote }}
{{- end }}
{{- end }}

{{/*
Renders the named template once for each Deployment. The template gets `Values` as if that
Deployment were the whole release, its `name`, and the name of its `account`. A webhook that leaves
the audit to the other Deployment also gets `reconcilesApart`.

The reconciler keeps the account `clusterwarden`, which policies and stored Secrets name. The
webhook keeps the Deployment and the Service, so that splitting is an ordinary roll-out.
*/}}
{{- define "clusterwarden.forEachPart" }}
{{- $root := first . }}
{{- $parts := list (dict "name" "clusterwarden" "account" "clusterwarden" "Values" $root.Values) }}
{{- if $root.Values.split }}
  {{- if $root.Values.only }}
    {{- fail "split runs both components, so leave only empty" }}
  {{- end }}
  {{- $webhook := set (deepCopy $root.Values) "only" "webhook" }}
  {{- $reconciler := set (deepCopy $root.Values) "only" "reconciler" }}
  {{- /* The control plane never calls the reconciler, whose metrics port would clash on a node. */}}
  {{- $_ := set $reconciler "hostNetwork" false }}
  {{- $parts = list
    (dict "name" "clusterwarden" "account" "clusterwarden-webhook" "reconcilesApart" true "Values" $webhook)
    (dict "name" "clusterwarden-reconciler" "account" "clusterwarden" "Values" $reconciler) }}
{{- end }}
{{- range $parts }}
---
{{ include (last $) (set (set (set . "Release" $root.Release) "Chart" $root.Chart) "Files" $root.Files) | trim }}
{{- end }}
{{- end }}

{{/* The labels of one Deployment's Pods. No selector may match another Deployment's. */}}
{{- define "clusterwarden.podLabels" -}}
app.kubernetes.io/name: {{ .name }}
{{- end }}

{{- define "clusterwarden.podMetadata" -}}
labels:
  {{- merge (include "clusterwarden.podLabels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 2 }}
{{- with .Values.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
