apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "clusterwarden.metadata" . | nindent 2 }}
  annotations:
    # The running replicas do not check a policy that comes with another image.
    clusterwarden.io/image: {{ include "clusterwarden.image" . | quote }}
data:
  {{- include "clusterwarden.files" . | nindent 2 }}
