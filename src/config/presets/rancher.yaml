# Rancher's clusters, reached through its proxy. The one named local is the hub itself.
name: rancher
group: provisioning.cattle.io
kind: Cluster
discover: object.metadata.namespace != "fleet-local"
ready: object.?status.?ready.orValue(false)
kubeconfig: {secret: object.status.clientSecretName, key: '"value"'}
