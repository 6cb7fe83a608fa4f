{{- define "clusterwarden.configurationMetadata" }}
{{- include "clusterwarden.clusterMetadata" . }}
{{- if eq .Values.certificates.mode "cert-manager" }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/clusterwarden
{{- end }}
{{- end }}

{{- /* Where to call. */}}
{{- define "clusterwarden.call" -}}
admissionReviewVersions: [v1]
timeoutSeconds: 5
clientConfig:
  service:
    name: clusterwarden
    namespace: {{ .root.Release.Namespace | quote }}
    port: 443
    path: {{ .path }}
  {{- if eq .root.Values.certificates.mode "files" }}
  caBundle: {{ b64enc .root.Values.certificates.caBundle }}
  {{- end }}
{{- end }}

{{- define "clusterwarden.unlessBreakingGlass" }}
{{- with .Values.breakGlass.groups }}
- name: not-a-break-glass-group
  expression: >-
    !request.userInfo.?groups.orValue([]).exists(group, group in {{ toJson . }})
{{- end }}
{{- with .Values.breakGlass.users }}
- name: not-a-break-glass-user
  expression: >-
    !(request.userInfo.username in {{ toJson . }})
{{- end }}
{{- end }}

{{- /* What the entries for Secrets share: where to call, for which Secrets, and for whom. */}}
{{- define "clusterwarden.entry" }}
{{- $values := .root.Values }}
{{- include "clusterwarden.call" . }}
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [secrets]
    operations: [{{ .operations }}]
    scope: Namespaced
objectSelector:
  matchLabels:
    argocd.argoproj.io/secret-type: cluster
{{- if or $values.breakGlass.groups $values.breakGlass.users $values.watchNamespaces }}
matchConditions:
  {{- with $values.watchNamespaces }}
  # Not a namespaceSelector, which AKS takes over. The self-test may run in our own namespace.
  - name: in-a-watched-namespace
    expression: >-
      request.namespace in {{ append . $.root.Release.Namespace | uniq | toJson }}
  {{- end }}
  {{- with include "clusterwarden.unlessBreakingGlass" .root | trim }}
  {{- nindent 2 . }}
  {{- end }}
{{- end }}
{{- end }}

{{- if include "clusterwarden.webhook" . }}
{{- /* An audit denies nothing, so neither should its outage. */}}
{{- $modes := list (get .Values.policy "mode") }}
{{- range get .Values.policy "instances" | default list }}
  {{- $modes = append $modes (.mode | default (first $modes)) }}
{{- end }}
{{- $failurePolicy := ternary "Ignore" "Fail" (empty (without $modes "audit")) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "clusterwarden.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: mutate.clusterwarden.io
    failurePolicy: {{ $failurePolicy }}
    sideEffects: None
    reinvocationPolicy: IfNeeded
    {{- include "clusterwarden.entry" (dict "root" . "path" "/mutate" "operations" "CREATE, UPDATE") | nindent 4 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "clusterwarden.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: validate.clusterwarden.io
    failurePolicy: {{ $failurePolicy }}
    sideEffects: NoneOnDryRun
    {{- include "clusterwarden.entry" (dict "root" . "path" "/validate" "operations" "CREATE, UPDATE") | nindent 4 }}
  # Deletions fail open, or an outage would leave namespaces stuck in Terminating.
  - name: delete.clusterwarden.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    {{- include "clusterwarden.entry" (dict "root" . "path" "/validate" "operations" "DELETE") | nindent 4 }}
  # Denies a policy that does not load. It fails open, so that a policy can be mended in an outage.
  - name: policy.clusterwarden.io
    failurePolicy: Ignore
    sideEffects: None
    {{- include "clusterwarden.call" (dict "root" . "path" "/validate-policy") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      {{- with include "clusterwarden.unlessBreakingGlass" . | trim }}
      {{- nindent 6 . }}
      {{- end }}
      - name: our-policy
        expression: >-
          request.namespace == {{ quote .Release.Namespace }} && object.metadata.name == "clusterwarden"
  # Denies a Guardrail that does not compile. Deletions never come here, so they always work.
  - name: guardrail.clusterwarden.io
    failurePolicy: Ignore
    sideEffects: None
    {{- include "clusterwarden.call" (dict "root" . "path" "/validate-guardrail") | nindent 4 }}
    rules:
      - apiGroups: [clusterwarden.io]
        apiVersions: [v1alpha1]
        resources: [guardrails]
        operations: [CREATE, UPDATE]
        scope: Cluster
{{- end }}
