# A schemaless stand-in for Crossplane's cluster-scoped EKS ClusterAuth.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterauths.eks.aws.upbound.io
spec:
  group: eks.aws.upbound.io
  names: {kind: ClusterAuth, plural: clusterauths}
  scope: Cluster
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
