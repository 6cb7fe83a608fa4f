{{/* Names are fixed, since the binary finds its own objects by them: one release to a cluster. */}}

{{- define "clusterwarden.labels" -}}
app.kubernetes.io/name: clusterwarden
{{- end }}

{{/* The metadata of a cluster-scoped object. */}}
{{- define "clusterwarden.clusterMetadata" -}}
name: clusterwarden
labels:
  {{- include "clusterwarden.labels" . | nindent 2 }}
{{- end }}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "clusterwarden.metadata" -}}
name: clusterwarden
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
