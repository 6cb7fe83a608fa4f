# Open Cluster Management. Each cluster needs a ManagedServiceAccount named argocd, whose token is
# copied. That token is in the namespace named after the cluster, so any namespace is allowed.
name: ocm
group: cluster.open-cluster-management.io
kind: ManagedCluster
namespaces: ["*"]
namespace: object.metadata.name
# The hub itself is left out.
discover: >-
  object.spec.?hubAcceptsClient.orValue(false) && object.metadata.name != "local-cluster"
  && object.metadata.labels[?"local-cluster"].orValue("").lowerAscii() != "true"
ready: '"ManagedClusterConditionAvailable" in conditions'
server: object.spec.?managedClusterClientConfigs[?0].?url
ca: object.spec.managedClusterClientConfigs[0].?caBundle
token: {secret: '"argocd"', key: '"token"'}
copyCredential: true
