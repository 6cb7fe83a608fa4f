# GKE by Config Connector. Argo CD connects with its own cloud identity. The DNS endpoint is used
# if it is open to outside traffic, and has a public certificate.
name: config-connector
group: container.cnrm.cloud.google.com
kind: ContainerCluster
ready: '"Ready" in conditions'
paused: >-
  object.metadata.annotations[?"cnrm.cloud.google.com/deletion-policy"].orValue("") == "abandon"
server: >-
  object.spec.?controlPlaneEndpointsConfig.?dnsEndpointConfig.?allowExternalTraffic.orValue(false)
  ? object.status.observedState.controlPlaneEndpointsConfig.dnsEndpointConfig.endpoint
  : object.status.endpoint
ca: >-
  object.spec.?controlPlaneEndpointsConfig.?dnsEndpointConfig.?allowExternalTraffic.orValue(false)
  ? "" : object.status.observedState.masterAuth.clusterCaCertificate
cloud: gcp
