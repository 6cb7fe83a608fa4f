{{- $namespace := "clusterwarden-join" }}
{{- $watched := or (empty .Values.watchNamespaces) (has $namespace .Values.watchNamespaces) }}
{{- if and .Values.join.enabled $watched (include "clusterwarden.reconciler" .) -}}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    {{- include "clusterwarden.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
  # Deleting it would deregister every cluster that has joined.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    argocd.argoproj.io/compare-options: IgnoreExtraneous
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $namespace }}
  namespace: {{ $namespace }}
  labels:
    {{- include "clusterwarden.labels" . | nindent 4 }}
rules:
  # Make each invitation's inbox, seal it, and sweep it up. `update` is also the one right that an
  # invitation's Role passes on, so neither `escalate` nor `bind` is needed.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
  # Make the account that a joiner acts as, and delete it to end its tokens.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, create, delete]
  # Let that account write its inbox, for as long as the invitation is open.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $namespace }}
  namespace: {{ $namespace }}
  labels:
    {{- include "clusterwarden.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $namespace }}
subjects:
  - kind: ServiceAccount
    name: clusterwarden
    namespace: {{ .Release.Namespace | quote }}
---
# RBAC cannot say "once", or "the data but not the labels". The API server enforces this by itself,
# so it holds while clusterwarden is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $namespace }}
  labels:
    {{- include "clusterwarden.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ $namespace }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [UPDATE]
  matchConditions:
    - name: by-a-joiner
      expression: request.userInfo.username.startsWith("system:serviceaccount:{{ $namespace }}:")
  validations:
    - message: the inbox is immutable once it has been written
      expression: "!has(oldObject.data) && !oldObject.?immutable.orValue(false)"
    - message: "a submission sets immutable: true, and holds only server, ca.crt and token"
      expression: >-
        object.?immutable.orValue(false) && has(object.data) &&
        object.data.all(key, key in ["server", "ca.crt", "token"])
    - message: a submission may not add labels, annotations or finalizers, or change its owner
      expression: >-
        "clusterwarden.io/invitation" in object.metadata.?labels.orValue({}) &&
        object.metadata.labels.all(key,
          object.metadata.labels[?key] == oldObject.metadata.?labels[?key]) &&
        object.metadata.?annotations.orValue({}).all(key,
          object.metadata.annotations[?key] == oldObject.metadata.?annotations[?key]) &&
        !has(object.metadata.finalizers) &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $namespace }}
  labels:
    {{- include "clusterwarden.labels" . | nindent 4 }}
spec:
  policyName: {{ $namespace }}
  validationActions: [Deny]
{{- end }}
