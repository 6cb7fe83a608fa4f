# AKS by Azure Service Operator, which writes a kubeconfig only if spec.operatorSpec.secrets asks.
name: azure-service-operator
group: containerservice.azure.com
kind: ManagedCluster
ready: '"Ready" in conditions'
paused: >-
  object.metadata.annotations[?"serviceoperator.azure.com/reconcile-policy"].orValue("")
  in ["skip", "detach-on-delete"]
kubeconfig:
  secret: >-
    cel.bind(all, object.spec.operatorSpec.secrets,
      has(all.adminCredentials) ? all.adminCredentials.name : all.userCredentials.name)
  key: >-
    cel.bind(all, object.spec.operatorSpec.secrets,
      has(all.adminCredentials) ? all.adminCredentials.key : all.userCredentials.key)
