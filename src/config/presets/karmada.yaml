# Karmada's member clusters in push mode. The hub has to be Karmada's API server.
name: karmada
group: cluster.karmada.io
kind: Cluster
namespaces: [karmada-cluster]
namespace: object.spec.?secretRef.?namespace
discover: object.spec.syncMode == "Push"
ready: '"Ready" in conditions'
server: object.spec.apiEndpoint
proxyURL: object.spec.?proxyURL
caFrom: {secret: object.spec.secretRef.name, key: '"caBundle"'}
token: {secret: object.spec.secretRef.name, key: '"token"'}
