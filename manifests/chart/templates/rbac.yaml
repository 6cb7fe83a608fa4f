{{- /* A role and its binding. Without a namespace they are cluster-wide. */}}
{{- define "clusterwarden.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "clusterwarden.grantMetadata" . | nindent 2 }}
rules:
  {{- .rules | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "clusterwarden.grantMetadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .root.account }}
subjects:
  - kind: ServiceAccount
    name: {{ .root.account }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{- define "clusterwarden.grantMetadata" }}
{{- include "clusterwarden.clusterMetadata" (dict "name" .root.account) }}
{{- with .namespace }}
namespace: {{ quote . }}
{{- end }}
{{- end }}

{{- /* All of an account's roles, from its `watched`, `cluster` and `own` rules. */}}
{{- define "clusterwarden.grants" }}
{{- $cluster := .cluster }}
{{- $own := .own }}
{{- range .root.Values.watchNamespaces }}
  {{- if eq . $.root.Release.Namespace }}
    {{- $own = print $own "\n" $.watched }}
  {{- else }}
    {{- include "clusterwarden.grant" (dict "root" $.root "namespace" . "rules" $.watched) }}
  {{- end }}
{{- else }}
  {{- $cluster = print $.watched "\n" $cluster }}
{{- end }}
{{- include "clusterwarden.grant" (dict "root" .root "rules" $cluster) }}
{{- include "clusterwarden.grant" (dict "root" .root "namespace" .root.Release.Namespace "rules" $own) }}
{{- end }}

{{- define "clusterwarden.account" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "clusterwarden.metadata" (dict "name" .account "Release" .Release) | nindent 2 }}

{{- /* Without rights in an instance's namespace, no replica would ever become ready. */}}
{{- range get .Values.policy "instances" | default (list dict) }}
  {{- $namespace := .namespace | default "argocd" }}
  {{- if and $.Values.watchNamespaces (not (has $namespace $.Values.watchNamespaces)) }}
    {{- fail (printf "watchNamespaces must list Argo CD's namespace, %s" $namespace) }}
  {{- end }}
{{- end }}

{{- include "clusterwarden.grants" (dict "root" .
  "watched" (include "clusterwarden.rules.watched" .)
  "cluster" (include "clusterwarden.rules.cluster" .)
  "own" (include "clusterwarden.rules.own" .)) }}
{{- end }}

{{- include "clusterwarden.forEachPart" (list . "clusterwarden.account") }}
