apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterregistrations.clusterwarden.io
spec:
  group: clusterwarden.io
  names:
    kind: ClusterRegistration
    plural: clusterregistrations
    shortNames:
    - creg
    singular: clusterregistration
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.server
      name: Server
      type: string
    - jsonPath: .status.secrets[0]
      name: Secret
      type: string
    - jsonPath: .status.conditions[?(@.type=="Connected")].reason
      name: Connection
      type: string
    - jsonPath: .status.kubernetesVersion
      name: Version
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Registers one cluster with Argo CD, and keeps its Secret in step with the
          source.
        properties:
          spec:
            description: >-
              Registers one cluster with Argo CD, and keeps its Secret in step with the
              source.
            properties:
              annotations:
                additionalProperties:
                  maxLength: 262144
                  type: string
                description: Set on the Secret, over those of the source.
                maxProperties: 1000
                nullable: true
                type: object
              clusterResources:
                description: With namespaces, lets Argo CD manage cluster-scoped resources too.
                nullable: true
                type: boolean
              credentials:
                description: |-
                  ServiceAccount mints a token in the cluster, Copy uses the source's own credential, and
                  Cloud uses Argo CD's cloud identity. The policy sets the default.
                enum:
                - ServiceAccount
                - Copy
                - Cloud
                - null
                nullable: true
                type: string
              instances:
                description: >-
                  The namespaces of the Argo CD instances to register with. The policy sets the
                  default.
                items:
                  maxLength: 63
                  type: string
                maxItems: 100
                nullable: true
                type: array
              labels:
                additionalProperties:
                  maxLength: 1024
                  type: string
                description: Set on the Secret, over those of the source.
                maxProperties: 1000
                nullable: true
                type: object
              name:
                description: The cluster's name in Argo CD. An existing Secret is never renamed.
                maxLength: 1024
                nullable: true
                type: string
              namespaces:
                description: Limits Argo CD, and a minted account, to these namespaces.
                items:
                  maxLength: 63
                  type: string
                maxItems: 5000
                nullable: true
                type: array
              project:
                description: The AppProject that the cluster is scoped to.
                maxLength: 253
                nullable: true
                type: string
              reclaimPolicy:
                description: >-
                  What becomes of the Secret when the source goes. The cluster itself is never
                  affected.
                enum:
                - Delete
                - Retain
                - null
                nullable: true
                type: string
              rotateEvery:
                description: |-
                  Replaces a minted token once it is this old, and revokes the old one, for instance 30d. At
                  least 10m.
                maxLength: 64
                nullable: true
                type: string
              rules:
                description: The rights of a minted account, in place of all of them.
                items:
                  description: >-
                    PolicyRule holds information that describes a policy rule, but does not contain
                    information about who the rule applies to or which namespace the rule applies to.
                  properties:
                    apiGroups:
                      description: >-
                        APIGroups is the name of the APIGroup that contains the resources.  If multiple
                        API groups are specified, any action requested against one of the enumerated
                        resources in any API group will be allowed. "" represents the core API group and "*"
                        represents all API groups.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 1000
                      type: array
                    nonResourceURLs:
                      description: >-
                        NonResourceURLs is a set of partial urls that a user should have access to.  *s
                        are allowed, but only as the full, final step in the path Since non-resource
                        URLs are not namespaced, this field is only applicable for ClusterRoles referenced
                        from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods"
                        or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 1000
                      type: array
                    resourceNames:
                      description: >-
                        ResourceNames is an optional white list of names that the rule applies to.  An
                        empty set means that everything is allowed.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 1000
                      type: array
                    resources:
                      description: >-
                        Resources is a list of resources this rule applies to. '*' represents all
                        resources.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 1000
                      type: array
                    verbs:
                      description: >-
                        Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this
                        rule. '*' represents all verbs.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 1000
                      type: array
                  required:
                  - verbs
                  type: object
                maxItems: 1000
                nullable: true
                type: array
              server:
                description: Replaces the source's address. The source's CA must verify it.
                maxLength: 2048
                nullable: true
                type: string
              shard:
                description: The application controller shard that manages the cluster.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                nullable: true
                type: integer
              source:
                description: Where the cluster comes from. Exactly one, in the registration's own namespace.
                properties:
                  capi:
                    description: A Cluster API Cluster.
                    nullable: true
                    properties:
                      name:
                        maxLength: 253
                        type: string
                    required:
                    - name
                    type: object
                  clusterProfile:
                    description: A ClusterProfile.
                    nullable: true
                    properties:
                      name:
                        maxLength: 253
                        type: string
                    required:
                    - name
                    type: object
                  crossplane:
                    description: A Crossplane managed resource that writes a connection Secret.
                    nullable: true
                    properties:
                      apiVersion:
                        maxLength: 317
                        type: string
                      kind:
                        maxLength: 63
                        type: string
                      name:
                        maxLength: 253
                        type: string
                    required:
                    - apiVersion
                    - kind
                    - name
                    type: object
                  join:
                    description: >-
                      An invitation for a cluster to register itself. Only in the namespace
                      clusterwarden-join.
                    nullable: true
                    properties:
                      approved:
                        description: Approves the submission with this digest, which `join` printed for the joiner.
                        maxLength: 128
                        nullable: true
                        type: string
                      hubURL:
                        description: The hub's API server, as the joiner reaches it. The policy sets the default.
                        maxLength: 2048
                        nullable: true
                        type: string
                      requireApproval:
                        description: Holds the submission until it is approved.
                        nullable: true
                        type: boolean
                      ttl:
                        description: >-
                          How long the invitation stays open. The policy sets the default, or else it is
                          1h.
                        maxLength: 64
                        nullable: true
                        type: string
                    type: object
                  object:
                    description: >-
                      An object of any kind that the policy has a definition of, a Gardener Shoot or
                      a GKECluster.
                    nullable: true
                    properties:
                      apiVersion:
                        maxLength: 317
                        type: string
                      kind:
                        maxLength: 63
                        type: string
                      name:
                        maxLength: 253
                        type: string
                    required:
                    - apiVersion
                    - kind
                    - name
                    type: object
                  secret:
                    description: A Secret that holds a kubeconfig.
                    nullable: true
                    properties:
                      context:
                        description: "Default: the current context, or the only one."
                        maxLength: 1024
                        nullable: true
                        type: string
                      key:
                        description: "Default: the first of the usual keys, such as value, kubeconfig and config."
                        maxLength: 253
                        nullable: true
                        type: string
                      name:
                        maxLength: 253
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of secret, capi, clusterProfile, crossplane, object and join
                  rule: "[has(self.secret), has(self.capi), has(self.clusterProfile), has(self.crossplane), has(self.object), has(self.join)].filter(set, set).size() == 1"
                - message: join cannot be added or removed; delete the registration and create another
                  rule: has(self.join) == has(oldSelf.join)
              suspend:
                description: Leaves the Secret as it is, and holds its removal.
                nullable: true
                type: boolean
              systemNamespace:
                description: |-
                  The namespace of the cluster that holds a minted account and its token. The policy sets the
                  default, or else it is kube-system.
                maxLength: 63
                nullable: true
                type: string
              tokenTTL:
                description: Makes a minted token expire and rotate, for instance 24h. At least 10m.
                maxLength: 64
                nullable: true
                type: string
            required:
            - source
            type: object
          status:
            nullable: true
            properties:
              conditions:
                default: []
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
              credentialExpiry:
                description: When the credential in the Secret ends, if it does.
                format: date-time
                nullable: true
                type: string
              invitation:
                description: An invitation that has been opened. It never holds a token.
                nullable: true
                properties:
                  expires:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                  inboxUID:
                    description: The one Secret that is this invitation's inbox.
                    type: string
                  namespaces:
                    description: "What the joiner's account is limited to: spec.namespaces when the invitation opened."
                    items:
                      type: string
                    nullable: true
                    type: array
                  serviceAccount:
                    description: The account that may do so, while the invitation is open.
                    nullable: true
                    type: string
                  submission:
                    description: Set once a cluster has joined. It is a hash of the digest, and approves nothing.
                    nullable: true
                    type: string
                  url:
                    description: Where the joiner submits, while the invitation is open.
                    nullable: true
                    type: string
                required:
                - expires
                - inboxUID
                type: object
              kubernetesVersion:
                description: The version that the cluster last reported.
                nullable: true
                type: string
              name:
                description: The cluster's name in Argo CD.
                nullable: true
                type: string
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              plan:
                description: In observe mode, what applying would do.
                items:
                  type: string
                nullable: true
                type: array
              secrets:
                description: The generated Secrets, as namespace/name.
                items:
                  type: string
                nullable: true
                type: array
              server:
                nullable: true
                type: string
              tokenSecret:
                description: >-
                  The Secret in the workload cluster, as namespace/name, whose deletion revokes
                  the token.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ClusterRegistration
        type: object
    served: true
    storage: true
    subresources:
      status: {}
