{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: clusterwarden-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "clusterwarden.labels" . | nindent 4 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  clusterwarden.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
