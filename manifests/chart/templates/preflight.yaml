{{- /* Runs the new image on the new policy before anything is changed. If the image cannot be
pulled or the policy does not load, the release fails with no webhook registered and no Pod replaced.

`lookup` finds nothing under `helm template`, whose output may go to a tool that knows no hooks. */}}
{{- $when := .Values.preflight | default "auto" }}
{{- $wanted := eq $when "always" }}
{{- if and (eq $when "auto") (gt (int .Values.replicas) 0) }}
  {{- $wanted = not (empty (get (lookup "v1" "Node" "" "") "items")) }}
{{- end }}
{{- if $wanted }}
{{- $part := dict "name" "clusterwarden-preflight" "Release" .Release -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "clusterwarden.metadata" $part | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  {{- include "clusterwarden.files" . | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "clusterwarden.metadata" $part | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  # Argo CD would wait for ever for an image that cannot be pulled.
  activeDeadlineSeconds: 600
  # A Job that failed stays for a while, so that its log and its Events can be read.
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # A service mesh's sidecar would keep the Job from ending.
      {{- $labels := dict "sidecar.istio.io/inject" "false" "app.kubernetes.io/name" $part.name }}
      labels:
        {{- merge $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "linkerd.io/inject" "disabled") (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- if lookup "v1" "ServiceAccount" .Release.Namespace "clusterwarden" }}
      # The account may have been given pull secrets of its own.
      serviceAccountName: clusterwarden
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: preflight
          image: {{ include "clusterwarden.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --dry-run
            - --policy=/etc/clusterwarden/policy/policy.yaml
            {{- if .Values.clusterProfileProviders }}
            - --clusterprofile-provider-file=/etc/clusterwarden/policy/providers.json
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "clusterwarden.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - {name: policy, mountPath: /etc/clusterwarden/policy, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: {{ $part.name }}}
      {{- /* A rule that keeps the replicas apart could leave no node for this Pod. */}}
      {{- $affinity := pick (.Values.affinity | default dict) "nodeAffinity" }}
      {{- include "clusterwarden.placement" (dict "Values" (set (deepCopy .Values) "affinity" $affinity)) }}
{{- end }}
