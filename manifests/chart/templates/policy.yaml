apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "clusterwarden.metadata" . | nindent 2 }}
    # A replica of another version does not judge this policy, which may use newer settings.
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
data:
  {{- include "clusterwarden.files" . | nindent 2 }}
