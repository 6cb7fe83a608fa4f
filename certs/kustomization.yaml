# The plain installation, with its certificate from cert-manager: `kubectl apply -k certs`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../manifests
  - cert-manager.yaml
patches:
  - target: {group: admissionregistration.k8s.io, name: clusterwarden}
    patch: |
      - op: add
        path: /metadata/annotations
        value: {cert-manager.io/inject-ca-from: clusterwarden/clusterwarden}
  - target: {kind: Deployment, name: clusterwarden}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-cert=/etc/clusterwarden/tls/tls.crt
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --tls-key=/etc/clusterwarden/tls/tls.key
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: tls, mountPath: /etc/clusterwarden/tls, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: tls, secret: {secretName: clusterwarden-serving}}
