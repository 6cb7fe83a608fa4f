# HyperShift's hosted OpenShift control planes.
name: hypershift
group: hypershift.openshift.io
kind: HostedCluster
ready: '"Available" in conditions'
kubeconfig: {secret: object.status.kubeconfig.name, key: '"kubeconfig"'}
