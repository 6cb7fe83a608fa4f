{{- define "clusterwarden.service" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "clusterwarden.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "clusterwarden.podLabels" . | nindent 4 }}
  ports:
    {{- if include "clusterwarden.webhook" . }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
    - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}

{{- include "clusterwarden.forEachPart" (list . "clusterwarden.service") }}
