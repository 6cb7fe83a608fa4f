{{- define "clusterwarden.prometheusRule" -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "clusterwarden.metadata" . | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .rules | nindent 2 }}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
{{- include "clusterwarden.prometheusRule" (dict "Release" .Release "Values" .Values "rules" (.Files.Get "files/alerts.yaml")) }}
{{- end }}
