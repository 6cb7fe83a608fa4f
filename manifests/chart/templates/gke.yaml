{{- /* The GKE controller. It has a Pod and an account of its own, because it holds cloud credentials. */}}
{{- $gke := .Values.gke | default dict }}
{{- if $gke.enabled }}
{{- /* The control plane never calls this Pod, so it is treated as a lone reconciler is. */}}
{{- $values := set (deepCopy .Values) "only" "reconciler" }}
{{- $part := dict "name" "clusterwarden-gke" "account" "clusterwarden-gke" "Release" .Release "Chart" .Chart "Values" $values }}
{{- range list "files/gcp-provider-crd.yaml" "files/gke-cluster-crd.yaml" }}
---
{{ include "clusterwarden.keptCRD" ($.Files.Get .) }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "clusterwarden.metadata" $part | nindent 2 }}
  {{- with $gke.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- include "clusterwarden.grants" (dict "root" $part
  "watched" (include "clusterwarden.rules.gke.watched" .)
  "cluster" (include "clusterwarden.rules.gke.cluster" .)
  "own" (include "clusterwarden.rules.gke.own" .)) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "clusterwarden.metadata" $part | nindent 2 }}
spec:
  replicas: {{ dig "replicas" 1 $gke }}
  selector:
    matchLabels:
      {{- include "clusterwarden.podLabels" $part | nindent 6 }}
  template:
    metadata:
      {{- include "clusterwarden.podMetadata" $part | nindent 6 }}
    spec:
      serviceAccountName: {{ $part.account }}
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: clusterwarden
          image: {{ include "clusterwarden.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --only=gke
            - --metrics-listen=:{{ .Values.metricsPort }}
            - --namespace={{ .Release.Namespace }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            {{- with $gke.workloadIdentityNamespaces }}
            - --workload-identity-namespaces={{ join "," . }}
            {{- end }}
            {{- with $gke.endpoint }}
            - {{ print "--gke-endpoint=" . | quote }}
            {{- end }}
          {{- with $gke.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml ($gke.resources | default .Values.resources) | nindent 12 }}
          securityContext:
            {{- include "clusterwarden.containerSecurity" . | nindent 12 }}
      {{- include "clusterwarden.placement" . }}
---
{{ include "clusterwarden.service" $part | trim }}
{{- if .Values.networkPolicy.enabled }}
---
{{ include "clusterwarden.networkPolicy" $part | trim }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
{{ include "clusterwarden.prometheusRule" (set $part "rules" (.Files.Get "files/gke-alerts.yaml")) | trim }}
{{- end }}
{{- end }}
