# A schemaless stand-in for Crossplane's namespaced EKS ClusterAuth.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterauths.eks.aws.m.upbound.io
spec:
  group: eks.aws.m.upbound.io
  names: {kind: ClusterAuth, plural: clusterauths}
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
