# Rendered from manifests/chart. Do not edit: change the chart and run hack/generate.
---
# A lasting CA, so that renewing the serving certificate never changes caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: clusterwarden-ca
  namespace: "clusterwarden"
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
kind: Certificate
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
spec:
  secretName: clusterwarden-serving
  dnsNames: [clusterwarden.clusterwarden.svc]
  duration: 720h
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef:
    name: clusterwarden-ca
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: clusterwarden-self-signed
  namespace: "clusterwarden"
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: clusterwarden-ca
  namespace: "clusterwarden"
spec:
  ca: {secretName: clusterwarden-ca}
