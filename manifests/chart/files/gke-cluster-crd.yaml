apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gkeclusters.clusterwarden.io
spec:
  group: clusterwarden.io
  names:
    kind: GKECluster
    plural: gkeclusters
    singular: gkecluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].reason
      name: Synced
      type: string
    - jsonPath: .spec.location
      name: Location
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.clusterName
      name: Cluster
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Creates a GKE cluster, publishes its connection details, and deletes or keeps
          it.
        properties:
          spec:
            description: >-
              Creates a GKE cluster, publishes its connection details, and deletes or keeps
              it.
            properties:
              authorizedNetworks:
                description: The ranges that may reach the control plane's IP addresses.
                items:
                  maxLength: 18
                  pattern: >-
                    ^((25[0-5]|(2[0-4]|1[0-9]|[1-9])?[0-9])\.){3}(25[0-5]|(2[0-4]|1[0-9]|[1-9])?[0-9])/(3[0-2]|[12]?[0-9])$
                  type: string
                maxItems: 100
                minItems: 1
                nullable: true
                type: array
              autopilot:
                description: Google manages the nodes. The location must be a region.
                nullable: true
                type: boolean
              clusterName:
                description: "The name of the cluster to create. Default: gke-<uid>."
                maxLength: 40
                nullable: true
                pattern: ^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$
                type: string
              connectionSecret:
                description: "The Secret to write in this namespace. Default: <name>-connection."
                nullable: true
                properties:
                  name:
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - name
                type: object
              endpoint:
                description: |-
                  The address to publish. Default: DNS if it is open, and otherwise the IP address. A new
                  cluster's DNS endpoint is opened if this is DNS, or if neither this nor authorizedNetworks is set.
                enum:
                - DNS
                - PublicIP
                - PrivateIP
                - null
                nullable: true
                type: string
              existingCluster:
                description: Imports the cluster of this name. It is never created, changed or deleted.
                maxLength: 40
                nullable: true
                pattern: ^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$
                type: string
              labels:
                additionalProperties:
                  maxLength: 63
                  pattern: ^[-_\p{Ll}\p{Lo}\p{N}]*$
                  type: string
                description: Google's resource labels. Labels for Argo CD belong in metadata.labels.
                maxProperties: 60
                nullable: true
                type: object
                x-kubernetes-validations:
                - message: >-
                    a key starts with a lowercase letter, and has at most 63 lowercase letters,
                    digits, dashes and underscores
                  rule: self.all(key, key.matches(r'^[\p{Ll}\p{Lo}][-_\p{Ll}\p{Lo}\p{N}]{0,62}$'))
                - message: keys that start with clusterwarden- are reserved
                  rule: self.all(key, !key.startsWith('clusterwarden-'))
              location:
                description: A region, such as europe-west1, or a zone, such as europe-west1-b.
                maxLength: 63
                pattern: ^[a-z]+(-[a-z]+)+[0-9]+(-[a-z][a-z0-9]*)?$
                type: string
              network:
                description: "The VPC network. Default: the one named default."
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              nodePools:
                description: The pools of a Standard cluster. Only their size and autoscaling can be changed.
                items:
                  properties:
                    autoscaling:
                      description: In place of size.
                      nullable: true
                      properties:
                        max:
                          format: int32
                          maximum: 15000.0
                          minimum: 1.0
                          type: integer
                        min:
                          format: int32
                          maximum: 15000.0
                          minimum: 0.0
                          type: integer
                      required:
                      - max
                      - min
                      type: object
                      x-kubernetes-validations:
                      - message: min must not be greater than max
                        rule: self.min <= self.max
                    machineType:
                      description: "Default: Google's choice."
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    name:
                      maxLength: 40
                      pattern: ^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$
                      type: string
                    serviceAccount:
                      description: "The email of the nodes' service account. Default: spec.serviceAccount."
                      maxLength: 254
                      minLength: 1
                      nullable: true
                      type: string
                    size:
                      description: Nodes in each zone. Default 1.
                      format: int32
                      maximum: 15000.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    spot:
                      nullable: true
                      type: boolean
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: machineType cannot be changed; create a GKECluster with another name
                    rule: "has(self.machineType) ? has(oldSelf.machineType) && self.machineType == oldSelf.machineType : !has(oldSelf.machineType)"
                  - message: spot cannot be changed; create a GKECluster with another name
                    rule: "has(self.spot) ? has(oldSelf.spot) && self.spot == oldSelf.spot : !has(oldSelf.spot)"
                  - message: serviceAccount cannot be changed; create a GKECluster with another name
                    rule: "has(self.serviceAccount) ? has(oldSelf.serviceAccount) && self.serviceAccount == oldSelf.serviceAccount : !has(oldSelf.serviceAccount)"
                  - message: set size or autoscaling, not both
                    rule: "!has(self.size) || !has(self.autoscaling)"
                maxItems: 20
                minItems: 1
                nullable: true
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: node pools cannot be added, removed or renamed
                  rule: >-
                    self.size() == oldSelf.size() && self.all(pool, oldSelf.exists(old, old.name ==
                    pool.name))
              privateNodes:
                description: Gives nodes no public address.
                nullable: true
                type: boolean
              providerRef:
                description: A GCPProvider in this namespace.
                properties:
                  name:
                    maxLength: 253
                    type: string
                required:
                - name
                type: object
              reclaimPolicy:
                default: Retain
                description: "What becomes of the cloud's cluster when this object is deleted. Default: Retain."
                enum:
                - Retain
                - Delete
                type: string
              releaseChannel:
                description: "Default: Google's choice."
                enum:
                - Rapid
                - Regular
                - Stable
                - Extended
                - null
                nullable: true
                type: string
              serviceAccount:
                description: "The email of the nodes' service account, unless a pool has its own. Default: Compute Engine's."
                maxLength: 254
                minLength: 1
                nullable: true
                type: string
              subnetwork:
                maxLength: 253
                minLength: 1
                nullable: true
                type: string
              version:
                description: |-
                  The lowest version to run: "1.33", "1.33.5" or "1.33.5-gke.1080000". Raising it upgrades
                  the control plane and then each pool. A cluster is never downgraded.
                maxLength: 40
                nullable: true
                pattern: ^[0-9]{1,4}\.[0-9]{1,4}(\.[0-9]{1,4}(-gke\.[0-9]{1,12})?)?$
                type: string
              workloadIdentity:
                description: Workload Identity Federation for the cluster's Pods. Default true.
                nullable: true
                type: boolean
            required:
            - location
            - providerRef
            type: object
            x-kubernetes-validations:
            - message: "set exactly one of autopilot: true, nodePools and existingCluster"
              rule: "[(has(self.autopilot) && self.autopilot), has(self.nodePools), has(self.existingCluster)].exists_one(set, set)"
            - message: Autopilot needs a region as its location, not a zone
              rule: "!(has(self.autopilot) && self.autopilot) || !self.location.matches('[0-9]-')"
            - message: Autopilot always has Workload Identity
              rule: "!(has(self.autopilot) && self.autopilot) || !has(self.workloadIdentity) || self.workloadIdentity"
            - message: "an existingCluster is never deleted; set reclaimPolicy: Retain"
              rule: "!has(self.existingCluster) || self.reclaimPolicy == 'Retain'"
            - message: an existingCluster is never changed; leave clusterName out
              rule: "!has(self.existingCluster) || !has(self.clusterName)"
            - message: an existingCluster is never changed; leave serviceAccount out
              rule: "!has(self.existingCluster) || !has(self.serviceAccount)"
            - message: an existingCluster is never changed; leave releaseChannel out
              rule: "!has(self.existingCluster) || !has(self.releaseChannel)"
            - message: an existingCluster is never changed; leave network out
              rule: "!has(self.existingCluster) || !has(self.network)"
            - message: an existingCluster is never changed; leave subnetwork out
              rule: "!has(self.existingCluster) || !has(self.subnetwork)"
            - message: an existingCluster is never changed; leave privateNodes out
              rule: "!has(self.existingCluster) || !has(self.privateNodes)"
            - message: an existingCluster is never changed; leave authorizedNetworks out
              rule: "!has(self.existingCluster) || !has(self.authorizedNetworks)"
            - message: an existingCluster is never changed; leave workloadIdentity out
              rule: "!has(self.existingCluster) || !has(self.workloadIdentity)"
            - message: an existingCluster is never changed; leave version out
              rule: "!has(self.existingCluster) || !has(self.version)"
            - message: an existingCluster is never changed; leave labels out
              rule: "!has(self.existingCluster) || !has(self.labels)"
            - message: providerRef cannot be changed; create a GKECluster with another name
              rule: "has(self.providerRef) ? has(oldSelf.providerRef) && self.providerRef == oldSelf.providerRef : !has(oldSelf.providerRef)"
            - message: location cannot be changed; create a GKECluster with another name
              rule: "has(self.location) ? has(oldSelf.location) && self.location == oldSelf.location : !has(oldSelf.location)"
            - message: existingCluster cannot be changed; create a GKECluster with another name
              rule: "has(self.existingCluster) ? has(oldSelf.existingCluster) && self.existingCluster == oldSelf.existingCluster : !has(oldSelf.existingCluster)"
            - message: autopilot cannot be changed; create a GKECluster with another name
              rule: "has(self.autopilot) ? has(oldSelf.autopilot) && self.autopilot == oldSelf.autopilot : !has(oldSelf.autopilot)"
            - message: endpoint cannot be changed; create a GKECluster with another name
              rule: "has(self.endpoint) ? has(oldSelf.endpoint) && self.endpoint == oldSelf.endpoint : !has(oldSelf.endpoint)"
            - message: connectionSecret cannot be changed; create a GKECluster with another name
              rule: "has(self.connectionSecret) ? has(oldSelf.connectionSecret) && self.connectionSecret == oldSelf.connectionSecret : !has(oldSelf.connectionSecret)"
            - message: clusterName cannot be changed; create a GKECluster with another name
              rule: "has(self.clusterName) ? has(oldSelf.clusterName) && self.clusterName == oldSelf.clusterName : !has(oldSelf.clusterName)"
            - message: serviceAccount cannot be changed; create a GKECluster with another name
              rule: "has(self.serviceAccount) ? has(oldSelf.serviceAccount) && self.serviceAccount == oldSelf.serviceAccount : !has(oldSelf.serviceAccount)"
            - message: releaseChannel cannot be changed; create a GKECluster with another name
              rule: "has(self.releaseChannel) ? has(oldSelf.releaseChannel) && self.releaseChannel == oldSelf.releaseChannel : !has(oldSelf.releaseChannel)"
            - message: network cannot be changed; create a GKECluster with another name
              rule: "has(self.network) ? has(oldSelf.network) && self.network == oldSelf.network : !has(oldSelf.network)"
            - message: subnetwork cannot be changed; create a GKECluster with another name
              rule: "has(self.subnetwork) ? has(oldSelf.subnetwork) && self.subnetwork == oldSelf.subnetwork : !has(oldSelf.subnetwork)"
            - message: privateNodes cannot be changed; create a GKECluster with another name
              rule: "has(self.privateNodes) ? has(oldSelf.privateNodes) && self.privateNodes == oldSelf.privateNodes : !has(oldSelf.privateNodes)"
            - message: authorizedNetworks cannot be changed; create a GKECluster with another name
              rule: "has(self.authorizedNetworks) ? has(oldSelf.authorizedNetworks) && self.authorizedNetworks == oldSelf.authorizedNetworks : !has(oldSelf.authorizedNetworks)"
            - message: workloadIdentity cannot be changed; create a GKECluster with another name
              rule: "has(self.workloadIdentity) ? has(oldSelf.workloadIdentity) && self.workloadIdentity == oldSelf.workloadIdentity : !has(oldSelf.workloadIdentity)"
          status:
            nullable: true
            properties:
              clusterName:
                description: The cluster's name in Google Cloud.
                nullable: true
                type: string
              conditions:
                default: []
                description: >-
                  Ready says whether the cluster can be used, and Synced whether the spec has
                  been applied.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              endpoint:
                description: The address in the connection Secret.
                nullable: true
                type: string
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              operation:
                description: The operation that is under way, or the last one if it failed.
                nullable: true
                properties:
                  description:
                    description: What it does.
                    type: string
                  error:
                    description: Why it failed.
                    nullable: true
                    type: string
                  name:
                    description: For `gcloud container operations describe`.
                    type: string
                  pool:
                    description: The pool that it resizes.
                    nullable: true
                    type: string
                  size:
                    description: The size that it gives the pool.
                    format: int32
                    nullable: true
                    type: integer
                  type:
                    enum:
                    - Create
                    - Update
                    - Delete
                    type: string
                required:
                - description
                - name
                - type
                type: object
              provider:
                description: >-
                  The GCPProvider as last read. A deletion uses this if the provider was deleted
                  first.
                nullable: true
                properties:
                  credentials:
                    properties:
                      secretRef:
                        description: A service account key in JSON, in a Secret of this namespace.
                        nullable: true
                        properties:
                          key:
                            description: "Default: key.json."
                            maxLength: 253
                            minLength: 1
                            nullable: true
                            type: string
                          name:
                            maxLength: 253
                            minLength: 1
                            type: string
                        required:
                        - name
                        type: object
                      workloadIdentity:
                        description: The controller's own identity. Only in the namespaces that the install lists.
                        nullable: true
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: set exactly one of secretRef and workloadIdentity
                      rule: has(self.secretRef) != has(self.workloadIdentity)
                  projectID:
                    description: The project's ID, such as my-project.
                    maxLength: 100
                    pattern: ^([a-z][-a-z0-9.]*:)?[a-z][-a-z0-9]*$
                    type: string
                required:
                - credentials
                - projectID
                type: object
              state:
                description: Google's word for the cluster's state, such as RUNNING.
                nullable: true
                type: string
              version:
                description: The version of the control plane.
                nullable: true
                type: string
              waitingFor:
                description: The cluster Secrets, as namespace/name, that the deletion waits for.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: GKECluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
