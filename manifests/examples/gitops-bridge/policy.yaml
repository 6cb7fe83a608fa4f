# yaml-language-server: $schema=../../../docs/policy.schema.json
# Copies facts from each Cluster API Cluster to its Secret, where ApplicationSets can read them.
apiVersion: clusterwarden.io/v1alpha1
kind: Policy
spec:
  registration:
    computed:
      labels:
        cluster-class: object.?spec.?topology.?classRef.?name
      annotations:
        version: object.?spec.?topology.?version
        region: >-
          object.?spec.?topology.?variables.orValue([]).filter(v, v.name == "region").map(v, v.value).first()
        account: >-
          object.?spec.?topology.?variables.orValue([]).filter(v, v.name == "account").map(v, string(v.value)).first()
