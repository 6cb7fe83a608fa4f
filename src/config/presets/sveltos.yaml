# Sveltos, by kubeconfig or by workload identity. The hub itself, mgmt, is left out, and so is a
# cluster in pull mode, which the hub cannot reach.
name: sveltos
group: lib.projectsveltos.io
kind: SveltosCluster
discover: '!object.?spec.?pullMode.orValue(false) && object.metadata.namespace != "mgmt"'
ready: object.?status.?ready.orValue(false)
paused: object.?spec.?paused.orValue(false)
kubeconfig:
  secret: >-
    object.?spec.?workloadIdentity.hasValue() ? ""
    : object.?spec.?kubeconfigName.orValue(object.metadata.name + "-sveltos-kubeconfig")
  key: object.?spec.?kubeconfigKeyName
server: object.?spec.?workloadIdentity.?endpoint
caFrom: {secret: 'object.spec.workloadIdentity.?caSecretRef.?name', key: '"ca.crt"'}
cloud: object.spec.workloadIdentity.provider.lowerAscii()
clusterName: object.spec.workloadIdentity.?aws.?clusterName
