# A base for overlays. No image is published, so an overlay must name its own:
#
#   images:
#     - {name: clusterwarden, newName: registry.example.com/clusterwarden}
#
# For another namespace use the chart: Kustomize does not rewrite the --namespace flag.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - install.yaml
