apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "clusterwarden.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A replica that serves nothing should not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "clusterwarden.labels" . | nindent 6 }}
