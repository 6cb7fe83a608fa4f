# HyperShift's hosted OpenShift control planes.
name: hypershift
group: hypershift.openshift.io
kind: HostedCluster
ready: '"Available" in conditions'
paused: object.spec.?pausedUntil.orValue("") == "true"
kubeconfig: {secret: object.status.kubeconfig.name, key: '"kubeconfig"'}
