# A schemaless stand-in for Crossplane's namespaced GKE Cluster.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.container.gcp.m.upbound.io
spec:
  group: container.gcp.m.upbound.io
  names: {kind: Cluster, plural: clusters}
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
