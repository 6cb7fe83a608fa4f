# EKS by AWS Controllers for Kubernetes. Argo CD connects with its own cloud identity.
name: ack
group: eks.services.k8s.aws
kind: Cluster
ready: object.?status.?status.orValue("") in ["ACTIVE", "UPDATING"]
paused: >-
  object.metadata.annotations[?"services.k8s.aws/deletion-policy"].orValue("delete") != "delete"
  || object.metadata.annotations[?"services.k8s.aws/read-only"].orValue("").lowerAscii() == "true"
server: object.status.endpoint
ca: object.status.certificateAuthority.data
cloud: aws
clusterName: object.spec.name
