# k0smotron's hosted control planes, v1beta2 and v1beta1.
name: k0smotron
group: k0smotron.io
kind: Cluster
ready: '"Available" in conditions || object.?status.?ready.orValue(false)'
kubeconfig: {secret: object.metadata.name + "-kubeconfig", key: '"value"'}
