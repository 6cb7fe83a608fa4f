# vCluster, by the Secret vc-<name>. Its kubeconfig says localhost, so the Service stands in.
name: vcluster
group: ""
kind: Secret
selector:
  matchLabels: {app: vcluster}
  matchExpressions: [{key: vcluster-name, operator: Exists}]
discover: object.metadata.name == "vc-" + object.metadata.labels["vcluster-name"]
kubeconfig: {secret: object.metadata.name, key: '"config"'}
server: >-
  object.metadata.annotations[?"clusterwarden.io/server"].orValue(
    "https://" + object.metadata.labels["vcluster-name"] + "." + object.metadata.namespace)
computed:
  name: object.metadata.labels["vcluster-name"]
