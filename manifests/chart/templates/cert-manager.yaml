{{- if and (include "clusterwarden.webhook" .) (eq .Values.certificates.mode "cert-manager") }}
{{- if not .Values.certificates.issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: clusterwarden-self-signed
  namespace: {{ .Release.Namespace | quote }}
spec:
  selfSigned: {}
---
# A lasting CA, so that renewing the serving certificate never changes caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: clusterwarden-ca
  namespace: {{ .Release.Namespace | quote }}
spec:
  isCA: true
  commonName: clusterwarden-ca
  secretName: clusterwarden-ca
  duration: 87600h
  # With the same key, a renewed CA still vouches for certificates in use.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: clusterwarden-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: clusterwarden-ca
  namespace: {{ .Release.Namespace | quote }}
spec:
  ca: {secretName: clusterwarden-ca}
---
{{ end -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "clusterwarden.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "clusterwarden.mountedCertificate" . }}
  dnsNames: [clusterwarden.{{ .Release.Namespace }}.svc]
  duration: 720h
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    {{- .Values.certificates.issuerRef | default (dict "name" "clusterwarden-ca") | toYaml | nindent 4 }}
{{- end }}
