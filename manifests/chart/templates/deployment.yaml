{{- define "clusterwarden.deployment" }}
{{- if eq (int .Values.webhookPort) (int .Values.metricsPort) }}
{{- fail "webhookPort and metricsPort must differ" }}
{{- end }}
{{- $ports := list (int .Values.metricsPort) }}
{{- if include "clusterwarden.webhook" . }}
{{- $ports = append $ports (int .Values.webhookPort) }}
{{- end }}
{{- if and .Values.hostNetwork (has 10250 $ports) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's: set webhookPort and metricsPort to ports that are free on the nodes, such as webhookPort=9443" }}
{{- end }}
{{- $certificate := include "clusterwarden.mountedCertificate" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "clusterwarden.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new Pod may have to wait for the ports of the one that it replaces.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "clusterwarden.podLabels" . | nindent 6 }}
  template:
    metadata:
      {{- include "clusterwarden.podMetadata" . | nindent 6 }}
    spec:
      serviceAccountName: {{ .account }}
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
          image: {{ include "clusterwarden.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --policy=/etc/clusterwarden/policy/policy.yaml
            - --last-good-policy=clusterwarden-last-good-policy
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
            {{- if .reconcilesApart }}
            - --reconciler-user=system:serviceaccount:{{ .Release.Namespace }}:clusterwarden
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
          # This fails when a background task has ended, or the reconciler's thread is blocked.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- include "clusterwarden.containerSecurity" . | nindent 12 }}
          # Whole folders, because the kubelet never updates a subPath mount.
          volumeMounts:
            - {name: policy, mountPath: /etc/clusterwarden/policy, readOnly: true}
            {{- if $certificate }}
            - {name: tls, mountPath: /etc/clusterwarden/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          # If it has been deleted, a new Pod still starts, with the last good policy.
          configMap: {name: clusterwarden, optional: true}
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
              {{- include "clusterwarden.podLabels" $ | nindent 14 }}
        {{- end }}
      {{- include "clusterwarden.placement" . }}
{{- end }}

{{- include "clusterwarden.forEachPart" (list . "clusterwarden.deployment") }}
