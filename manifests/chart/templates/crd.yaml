{{- /* A template, because Helm never upgrades what is in crds/. It is kept on uninstall, because
deleting a CRD deletes every object of its kind. */}}
{{- if include "clusterwarden.reconciler" . }}
{{- with .Files.Get "files/crd.yaml" | fromYaml }}
{{- $keep := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- merge . $keep | toYaml }}
{{- end }}
{{- end }}
---
{{- with .Files.Get "files/guardrail-crd.yaml" | fromYaml }}
{{- $keep := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{ merge . $keep | toYaml }}
{{- end }}
