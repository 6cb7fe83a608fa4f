{{- define "clusterwarden.networkPolicy" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "clusterwarden.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "clusterwarden.podLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- if include "clusterwarden.webhook" . }}
    - ports: [{port: webhook}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    - ports: [{port: metrics}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}

{{- if .Values.networkPolicy.enabled }}
{{- include "clusterwarden.forEachPart" (list . "clusterwarden.networkPolicy") }}
{{- end }}
