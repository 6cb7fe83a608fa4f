{{- define "clusterwarden.disruptionBudget" }}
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
      {{- include "clusterwarden.podLabels" . | nindent 6 }}
{{- end }}

{{- include "clusterwarden.forEachPart" (list . "clusterwarden.disruptionBudget") }}
