{{- /* A template, because Helm never upgrades what is in crds/. It is kept on uninstall, because
deleting a CRD deletes every object of its kind. */}}
{{- define "clusterwarden.keptCRD" }}
{{- $keep := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- merge (fromYaml .) $keep | toYaml }}
{{- end }}

{{- if include "clusterwarden.reconciler" . }}
{{- include "clusterwarden.keptCRD" (.Files.Get "files/crd.yaml") }}
{{- end }}
---
{{ include "clusterwarden.keptCRD" (.Files.Get "files/guardrail-crd.yaml") }}
