# OpenShift Hive. A hibernating cluster stays registered.
name: hive
group: hive.openshift.io
kind: ClusterDeployment
ready: object.spec.?installed.orValue(false)
paused: >-
  object.spec.?preserveOnDelete.orValue(false)
  || "hive.openshift.io/relocate" in object.metadata.annotations
kubeconfig:
  secret: object.spec.clusterMetadata.adminKubeconfigSecretRef.name
  key: '"kubeconfig"'
