apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "clusterwarden.metadata" . | nindent 2 }}
data:
  policy.yaml: |
    apiVersion: clusterwarden.io/v1alpha1
    kind: Policy
    {{- dict "spec" .Values.policy | toYaml | nindent 4 }}
  {{- with .Values.clusterProfileProviders }}
  providers.json: {{ dict "providers" . | toJson | quote }}
  {{- end }}
