# Rendered from manifests/chart. Do not edit: change the chart and run hack/generate.
apiVersion: v1
kind: Namespace
metadata:
  name: clusterwarden
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: clusterwarden-join
  labels:
    app.kubernetes.io/name: clusterwarden
    pod-security.kubernetes.io/enforce: restricted
  # Deleting it would deregister every cluster that has joined.
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    argocd.argoproj.io/compare-options: IgnoreExtraneous
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
spec:
  maxUnavailable: 1
  # A replica that serves nothing should not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: clusterwarden

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
  annotations:
    # The running replicas do not check a policy that comes with another image.
    clusterwarden.io/image: "clusterwarden:0.1.0"
data:
  policy.yaml: |
    apiVersion: clusterwarden.io/v1alpha1
    kind: Policy
    spec: {}

---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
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
        description: Registers one cluster with Argo CD, and keeps its Secret in step
          with the source.
        properties:
          spec:
            description: Registers one cluster with Argo CD, and keeps its Secret
              in step with the source.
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
                description: With namespaces, lets Argo CD manage cluster-scoped resources
                  too.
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
                description: The namespaces of the Argo CD instances to register with.
                  The policy sets the default.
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
                description: The cluster's name in Argo CD. An existing Secret is
                  never renamed.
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
                description: What becomes of the Secret when the source goes. The
                  cluster itself is never affected.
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
                  description: PolicyRule holds information that describes a policy
                    rule, but does not contain information about who the rule applies
                    to or which namespace the rule applies to.
                  properties:
                    apiGroups:
                      description: APIGroups is the name of the APIGroup that contains
                        the resources.  If multiple API groups are specified, any
                        action requested against one of the enumerated resources in
                        any API group will be allowed. "" represents the core API
                        group and "*" represents all API groups.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 1000
                      type: array
                    nonResourceURLs:
                      description: NonResourceURLs is a set of partial urls that a
                        user should have access to.  *s are allowed, but only as the
                        full, final step in the path Since non-resource URLs are not
                        namespaced, this field is only applicable for ClusterRoles
                        referenced from a ClusterRoleBinding. Rules can either apply
                        to API resources (such as "pods" or "secrets") or non-resource
                        URL paths (such as "/api"),  but not both.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 1000
                      type: array
                    resourceNames:
                      description: ResourceNames is an optional white list of names
                        that the rule applies to.  An empty set means that everything
                        is allowed.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 1000
                      type: array
                    resources:
                      description: Resources is a list of resources this rule applies
                        to. '*' represents all resources.
                      items:
                        maxLength: 1024
                        type: string
                      maxItems: 1000
                      type: array
                    verbs:
                      description: Verbs is a list of Verbs that apply to ALL the
                        ResourceKinds contained in this rule. '*' represents all verbs.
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
                description: Replaces the source's address. The source's CA must verify
                  it.
                maxLength: 2048
                nullable: true
                type: string
              shard:
                description: The application controller shard that manages the cluster.
                format: int32
                maximum: 2147483647
                minimum: 0
                nullable: true
                type: integer
              source:
                description: Where the cluster comes from. Exactly one, in the registration's
                  own namespace.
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
                    description: A Crossplane managed resource that writes a connection
                      Secret.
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
                    description: An invitation for a cluster to register itself. Only
                      in the namespace clusterwarden-join.
                    nullable: true
                    properties:
                      approved:
                        description: Approves the submission with this digest, which
                          `join` printed for the joiner.
                        maxLength: 128
                        nullable: true
                        type: string
                      hubURL:
                        description: The hub's API server, as the joiner reaches it.
                          The policy sets the default.
                        maxLength: 2048
                        nullable: true
                        type: string
                      requireApproval:
                        description: Holds the submission until it is approved.
                        nullable: true
                        type: boolean
                      ttl:
                        description: How long the invitation stays open. The policy
                          sets the default, or else it is 1h.
                        maxLength: 64
                        nullable: true
                        type: string
                    type: object
                  object:
                    description: An object of any kind that the policy has a definition
                      of, a Gardener Shoot or a GKECluster.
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
                        description: 'Default: the current context, or the only one.'
                        maxLength: 1024
                        nullable: true
                        type: string
                      key:
                        description: 'Default: the first of the usual keys, such as
                          value, kubeconfig and config.'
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
                - message: set exactly one of secret, capi, clusterProfile, crossplane,
                    object and join
                  rule: '[has(self.secret), has(self.capi), has(self.clusterProfile),
                    has(self.crossplane), has(self.object), has(self.join)].filter(set,
                    set).size() == 1'
                - message: join cannot be added or removed; delete the registration
                    and create another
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
                description: Makes a minted token expire and rotate, for instance
                  24h. At least 10m.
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
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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
                description: An invitation that has been opened. It never holds a
                  token.
                nullable: true
                properties:
                  expires:
                    description: Time is a wrapper around time.Time which supports
                      correct marshaling to YAML and JSON.  Wrappers are provided
                      for many of the factory methods that the time package offers.
                    format: date-time
                    type: string
                  inboxUID:
                    description: The one Secret that is this invitation's inbox.
                    type: string
                  namespaces:
                    description: 'What the joiner''s account is limited to: spec.namespaces
                      when the invitation opened.'
                    items:
                      type: string
                    nullable: true
                    type: array
                  serviceAccount:
                    description: The account that may do so, while the invitation
                      is open.
                    nullable: true
                    type: string
                  submission:
                    description: Set once a cluster has joined. It is a hash of the
                      digest, and approves nothing.
                    nullable: true
                    type: string
                  url:
                    description: Where the joiner submits, while the invitation is
                      open.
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
                description: The Secret in the workload cluster, as namespace/name,
                  whose deletion revokes the token.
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: guardrails.clusterwarden.io
spec:
  group: clusterwarden.io
  names:
    kind: Guardrail
    plural: guardrails
    singular: guardrail
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.matching
      name: Matching
      type: integer
    - jsonPath: .status.violating
      name: Violating
      type: integer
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
        description: A part of clusterwarden's policy for Argo CD's cluster Secrets
          that has an owner of its own. Guardrails add up, and any denial wins.
        properties:
          spec:
            description: What the selected cluster Secrets must be like. It adds to
              the Policy and to other Guardrails, and can loosen none of them.
            nullable: true
            properties:
              annotations:
                description: The annotations that a Secret must have.
                nullable: true
                properties:
                  required:
                    additionalProperties:
                      items:
                        type: string
                      nullable: true
                      type: array
                    description: Keys that must be set, each with patterns for its
                      value. An empty list allows any value.
                    nullable: true
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              custom:
                description: Your own rules, in CEL.
                items:
                  nullable: true
                  properties:
                    action:
                      description: deny, warn or off. Default deny.
                      x-kubernetes-preserve-unknown-fields: true
                    expression:
                      description: CEL over `cluster`, `previous`, `requester`, `operation`,
                        `now` and `variables`. True means the Secret is fine.
                      type: string
                    fix:
                      description: Says what to do about it.
                      type: string
                    id:
                      description: Findings are named `custom/<id>`.
                      type: string
                    message:
                      description: Says what is wrong.
                      type: string
                    messageExpression:
                      description: CEL that gives the message. If it fails or is empty,
                        `message` is used.
                      type: string
                    operations:
                      description: The writes that it judges. Default CREATE and UPDATE.
                        DELETE also covers removing the type label.
                      items:
                        description: To Argo CD, gaining the type label is a creation
                          and losing it a deletion.
                        type: string
                      nullable: true
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              exec:
                description: The credential plugins that Argo CD may be asked to run.
                nullable: true
                properties:
                  allowed:
                    description: 'Setting this makes `exec-not-allowed` deny. Default:
                      `argocd-k8s-auth` alone.'
                    items:
                      nullable: true
                      properties:
                        args:
                          description: 'A pattern for each argument, in order. Default:
                            any arguments.'
                          items:
                            type: string
                          nullable: true
                          type: array
                        command:
                          description: The exact command.
                          type: string
                        env:
                          additionalProperties:
                            type: string
                          description: 'The variables that may be set, each with a
                            pattern for its value. Default: any but those that change
                            which code runs, such as `LD_PRELOAD`.'
                          nullable: true
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              exemptions:
                description: Exempts findings of this Guardrail, and of nothing else.
                items:
                  description: Exempts findings, which then neither deny nor warn.
                    Every condition given must hold; `users` and `groups` count as
                    one.
                  nullable: true
                  properties:
                    groups:
                      description: Patterns for a group of that user.
                      items:
                        type: string
                      nullable: true
                      type: array
                    reason:
                      description: Shown in reports and by `audit`.
                      type: string
                    rules:
                      description: Patterns for the ids of the rules.
                      items:
                        type: string
                      nullable: true
                      type: array
                    secrets:
                      description: Patterns for `namespace/name`.
                      items:
                        type: string
                      nullable: true
                      type: array
                    until:
                      description: The last day, in UTC, on which it applies.
                      type: string
                    users:
                      description: Patterns for the user who writes.
                      items:
                        type: string
                      nullable: true
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              instances:
                description: 'Patterns for the namespaces of the Argo CD instances
                  that it applies to. Default: all.'
                items:
                  type: string
                nullable: true
                type: array
              labels:
                description: The labels that a Secret must have.
                nullable: true
                properties:
                  required:
                    additionalProperties:
                      items:
                        type: string
                      nullable: true
                      type: array
                    description: Keys that must be set, each with patterns for its
                      value. An empty list allows any value.
                    nullable: true
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              managedBy:
                description: Who may be named as a Secret's manager.
                nullable: true
                properties:
                  allowed:
                    description: Values that `clusterwarden.io/managed-by` may have.
                      This is not authorisation.
                    items:
                      type: string
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              mode:
                default: enforce
                description: enforce denies, warn only warns, and audit only records.
                  It is never stricter than the Policy's mode. Default enforce.
                type: string
              profile:
                description: restricted also denies what the built-in rules call risky.
                  Default baseline.
                type: string
              protected:
                description: Clusters that may not be deleted, retargeted or lose
                  Applications.
                nullable: true
                properties:
                  selectors:
                    description: 'Protects the Secrets that match any of these, except
                      those annotated `clusterwarden.io/protected: "false"`.'
                    items:
                      description: A Kubernetes label selector. An empty one matches
                        everything.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: Requirements that must all hold.
                          items:
                            nullable: true
                            properties:
                              key:
                                type: string
                              operator:
                                type: string
                              values:
                                items:
                                  type: string
                                nullable: true
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that must all have these values.
                          nullable: true
                          type: object
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              rules:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: deny, warn or off for each rule named. deny tightens
                  a built-in rule for these Secrets. warn and off reach only this
                  Guardrail's own findings.
                nullable: true
                type: object
              selector:
                description: 'Selects cluster Secrets by their labels. An update is
                  judged if the Secret matches before or after it. Default: every
                  cluster Secret.'
                nullable: true
                properties:
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      nullable: true
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          nullable: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    nullable: true
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              servers:
                description: The servers that may be registered.
                nullable: true
                properties:
                  allowed:
                    description: Patterns such as `https://*.example.com:6443`.
                    items:
                      type: string
                    nullable: true
                    type: array
                  cidrs:
                    description: Ranges such as `10.20.0.0/14`. A server whose host
                      is an address in one is allowed too.
                    items:
                      type: string
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              variables:
                description: Named expressions that the custom rules share.
                items:
                  nullable: true
                  properties:
                    expression:
                      description: CEL over the same inputs as a rule.
                      type: string
                    name:
                      description: Rules and later variables read it as `variables.<name>`.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: Whether the Guardrail is in force, and what it finds in the
              stored cluster Secrets.
            properties:
              conditions:
                description: Ready is False if the Guardrail is not in force, and
                  says why.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition
                        transitioned from one status to another. This should be when
                        the underlying condition changed.  If that is not known, then
                        using the time when the API field changed is acceptable.
                      type: string
                    message:
                      description: message is a human readable message indicating
                        details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating
                        the reason for the condition's last transition. Producers
                        of specific condition types may define expected values and
                        meanings for this field, and whether the values are considered
                        a guaranteed API. The value should be a CamelCase string.
                        This field may not be empty.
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
              matching:
                description: How many stored cluster Secrets it selects.
                type: integer
              observedGeneration:
                description: The generation that this status is about.
                type: integer
              violating:
                description: How many of those have a finding of it, a warning included,
                  that no exemption covers.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
rules:
  # Index the cluster Secrets, and notice when a source's Secret changes. RBAC cannot select by label.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  # Know which Applications and projects depend on a cluster before it changes or goes.
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets, appprojects]
    verbs: [list, watch]
  # Learn whether the ApplicationSet controller follows a set's applicationsSync, from its settings.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [argocd-cmd-params-cm]
    verbs: [list, watch]
  # Likewise from its flags. RBAC cannot select by label.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  # Confirm that a project is missing before denying for it.
  - apiGroups: [argoproj.io]
    resources: [appprojects]
    verbs: [get]
  # Report what happened, and read back what was already reported.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, list]
  # Audit: keep its results in reports, in whichever group is installed.
  - apiGroups: [openreports.io]
    resources: [reports]
    verbs: [list, create, patch, delete]
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports]
    verbs: [list, create, patch, delete]
  # Webhook: confirm a suspected duplicate against the live Secret, and audit one that changed.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # Reconciler: read sources' kubeconfigs, and write the generated cluster Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update, delete]
  # Reconciler: follow registrations, and create one for each discovered source.
  - apiGroups: [clusterwarden.io]
    resources: [clusterregistrations]
    verbs: [get, list, watch, create]
  # Reconciler: say why a cluster is or is not registered.
  - apiGroups: [clusterwarden.io]
    resources: [clusterregistrations/status]
    verbs: [patch]
  # Reconciler: discover Cluster API clusters.
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  # Reconciler: discover ClusterProfiles.
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [get, list, watch]
  # Reconciler: discover GKEClusters.
  - apiGroups: [clusterwarden.io]
    resources: [gkeclusters]
    verbs: [get, list, watch]
  # Reconciler: discover Crossplane clusters.
  - apiGroups: ["container.gcp.upbound.io","container.gcp.m.upbound.io","container.gcp.crossplane.io"]
    resources: ["clusters"]
    verbs: [get, list, watch]
  # Reconciler: discover Crossplane clusters.
  - apiGroups: ["eks.aws.upbound.io","eks.aws.m.upbound.io"]
    resources: ["clusterauths"]
    verbs: [get, list, watch]
  # Reconciler: discover Crossplane clusters.
  - apiGroups: ["containerservice.azure.upbound.io","containerservice.azure.m.upbound.io"]
    resources: ["kubernetesclusters"]
    verbs: [get, list, watch]
  # Enforce the Guardrails.
  - apiGroups: [clusterwarden.io]
    resources: [guardrails]
    verbs: [list, watch]
  # Audit: say whether each Guardrail is in force, and what it finds.
  - apiGroups: [clusterwarden.io]
    resources: [guardrails/status]
    verbs: [patch]
  # Webhook: publish its CA in caBundle, and restore it if it is blanked.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [clusterwarden]
    verbs: [get, list, watch, patch]
  # Reconciler: tell a source that was deleted from one whose CRD is being removed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # Reconciler: likewise for a source that an aggregated API serves.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get]
  # Reconciler: the UID of kube-system names this hub's tokens apart from another hub's.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # Webhook: let a protected Secret go when its whole namespace is being deleted.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: clusterwarden
subjects:
  - kind: ServiceAccount
    name: clusterwarden
    namespace: "clusterwarden"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: clusterwarden-join
  namespace: clusterwarden-join
  labels:
    app.kubernetes.io/name: clusterwarden
rules:
  # Make each invitation's inbox, seal it, and sweep it up. `update` is also the one right that an
  # invitation's Role passes on, so neither `escalate` nor `bind` is needed.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
  # Make the account that a joiner acts as, and delete it to end its tokens.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, create, delete]
  # Let that account write its inbox, for as long as the invitation is open.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
  namespace: "clusterwarden"
rules:
  # Elect the replica that writes, and claim servers and names across replicas.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # Start the ConfigMaps that are named below. RBAC cannot limit a create by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  # Save the last policy that loaded, for a new Pod whose own does not.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [clusterwarden-last-good-policy]
    verbs: [get, update]
  # Report a rejected policy, and a token that stays when its registration's namespace has gone.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Webhook: release claims, and sweep up those that lapsed.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, delete]
  # Webhook: dry-run the self-test, and store a first certificate. RBAC cannot limit a create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # Webhook: share the certificate between replicas, and rotate it.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [clusterwarden-tls]
    verbs: [get, list, watch, update]
  # Reconciler: note recent removals, so that a restart does not refill the budget.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [clusterwarden-removals]
    verbs: [get, update]
  # Reconciler: note each token before it is minted or replaced, so that a crash loses none.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [clusterwarden-tokens]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: clusterwarden-join
  namespace: clusterwarden-join
  labels:
    app.kubernetes.io/name: clusterwarden
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: clusterwarden-join
subjects:
  - kind: ServiceAccount
    name: clusterwarden
    namespace: "clusterwarden"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
  namespace: "clusterwarden"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: clusterwarden
subjects:
  - kind: ServiceAccount
    name: clusterwarden
    namespace: "clusterwarden"

---
apiVersion: v1
kind: Service
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
spec:
  selector:
    app.kubernetes.io/name: clusterwarden
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: clusterwarden
  template:
    metadata:
      labels:
        app.kubernetes.io/name: clusterwarden
    spec:
      serviceAccountName: clusterwarden
      # Room for the shutdown delay and the drain that follows it.
      terminationGracePeriodSeconds: 30
      # The Service would otherwise set CLUSTERWARDEN_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: clusterwarden
          image: "clusterwarden:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --policy=/etc/clusterwarden/policy/policy.yaml
            - --last-good-policy=clusterwarden-last-good-policy
            - --listen=:10250
            - --metrics-listen=:8080
            - --namespace=clusterwarden
            - --shutdown-delay=10s
          ports:
            - {name: webhook, containerPort: 10250}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          # This fails when a background task has ended, or the reconciler's thread is blocked.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders, because the kubelet never updates a subPath mount.
          volumeMounts:
            - {name: policy, mountPath: /etc/clusterwarden/policy, readOnly: true}
      volumes:
        - name: policy
          # If it has been deleted, a new Pod still starts, with the last good policy.
          configMap: {name: clusterwarden, optional: true}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: clusterwarden
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: clusterwarden

---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
webhooks:
  - name: mutate.clusterwarden.io
    failurePolicy: Fail
    sideEffects: None
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: clusterwarden
        namespace: "clusterwarden"
        port: 443
        path: /mutate
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    objectSelector:
      matchLabels:
        argocd.argoproj.io/secret-type: cluster
    matchConditions:
      - name: not-a-break-glass-group
        expression: >-
          !request.userInfo.?groups.orValue([]).exists(group, group in ["clusterwarden:break-glass"])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
webhooks:
  - name: validate.clusterwarden.io
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: clusterwarden
        namespace: "clusterwarden"
        port: 443
        path: /validate
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    objectSelector:
      matchLabels:
        argocd.argoproj.io/secret-type: cluster
    matchConditions:
      - name: not-a-break-glass-group
        expression: >-
          !request.userInfo.?groups.orValue([]).exists(group, group in ["clusterwarden:break-glass"])
  # Deletions fail open, or an outage would leave namespaces stuck in Terminating.
  - name: delete.clusterwarden.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: clusterwarden
        namespace: "clusterwarden"
        port: 443
        path: /validate
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [DELETE]
        scope: Namespaced
    objectSelector:
      matchLabels:
        argocd.argoproj.io/secret-type: cluster
    matchConditions:
      - name: not-a-break-glass-group
        expression: >-
          !request.userInfo.?groups.orValue([]).exists(group, group in ["clusterwarden:break-glass"])
  # Denies a policy that does not load. It fails open, so that a policy can be mended in an outage.
  - name: policy.clusterwarden.io
    failurePolicy: Ignore
    sideEffects: None
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: clusterwarden
        namespace: "clusterwarden"
        port: 443
        path: /validate-policy
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    matchConditions:
      - name: not-a-break-glass-group
        expression: >-
          !request.userInfo.?groups.orValue([]).exists(group, group in ["clusterwarden:break-glass"])
      - name: our-policy
        expression: >-
          request.namespace == "clusterwarden" && object.metadata.name == "clusterwarden"
  # Denies a Guardrail that does not compile. Deletions never come here, so they always work.
  - name: guardrail.clusterwarden.io
    failurePolicy: Ignore
    sideEffects: None
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: clusterwarden
        namespace: "clusterwarden"
        port: 443
        path: /validate-guardrail
    rules:
      - apiGroups: [clusterwarden.io]
        apiVersions: [v1alpha1]
        resources: [guardrails]
        operations: [CREATE, UPDATE]
        scope: Cluster

---
# RBAC cannot say "once", or "the data but not the labels". The API server enforces this by itself,
# so it holds while clusterwarden is down.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: clusterwarden-join
  labels:
    app.kubernetes.io/name: clusterwarden
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: clusterwarden-join
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [UPDATE]
  matchConditions:
    - name: by-a-joiner
      expression: request.userInfo.username.startsWith("system:serviceaccount:clusterwarden-join:")
  validations:
    - message: the inbox is immutable once it has been written
      expression: "!has(oldObject.data) && !oldObject.?immutable.orValue(false)"
    - message: "a submission sets immutable: true, and holds only server, ca.crt and token"
      expression: >-
        object.?immutable.orValue(false) && has(object.data) &&
        object.data.all(key, key in ["server", "ca.crt", "token"])
    - message: a submission may not add labels, annotations or finalizers, or change its owner
      expression: >-
        "clusterwarden.io/invitation" in object.metadata.?labels.orValue({}) &&
        object.metadata.labels.all(key,
          object.metadata.labels[?key] == oldObject.metadata.?labels[?key]) &&
        object.metadata.?annotations.orValue({}).all(key,
          object.metadata.annotations[?key] == oldObject.metadata.?annotations[?key]) &&
        !has(object.metadata.finalizers) &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: clusterwarden-join
  labels:
    app.kubernetes.io/name: clusterwarden
spec:
  policyName: clusterwarden-join
  validationActions: [Deny]
