{{- if eq (int .Values.webhookPort) (int .Values.metricsPort) }}
{{- fail "webhookPort and metricsPort must differ" }}
{{- end }}
{{- $certificate := include "clusterwarden.mountedCertificate" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "clusterwarden.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "clusterwarden.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "clusterwarden.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: clusterwarden
      # Room for the shutdown delay and the drain that follows it.
      terminationGracePeriodSeconds: 30
      # The Service would otherwise set CLUSTERWARDEN_* variables.
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: clusterwarden
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --policy=/etc/clusterwarden/policy/policy.yaml
            - --listen=:{{ .Values.webhookPort }}
            - --metrics-listen=:{{ .Values.metricsPort }}
            - --namespace={{ .Release.Namespace }}
            - --shutdown-delay=10s
            {{- if $certificate }}
            - --tls-cert=/etc/clusterwarden/tls/tls.crt
            - --tls-key=/etc/clusterwarden/tls/tls.key
            {{- end }}
            {{- if .Values.clusterProfileProviders }}
            - --clusterprofile-provider-file=/etc/clusterwarden/policy/providers.json
            {{- end }}
            {{- with .Values.only }}
            - --only={{ . }}
            {{- end }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            {{- if include "clusterwarden.webhook" . }}
            - {name: webhook, containerPort: {{ .Values.webhookPort }}}
            {{- end }}
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders, because the kubelet never updates a subPath mount.
          volumeMounts:
            - {name: policy, mountPath: /etc/clusterwarden/policy, readOnly: true}
            {{- if $certificate }}
            - {name: tls, mountPath: /etc/clusterwarden/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          configMap: {name: clusterwarden}
        {{- with $certificate }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "clusterwarden.labels" $ | nindent 14 }}
        {{- end }}
      {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
