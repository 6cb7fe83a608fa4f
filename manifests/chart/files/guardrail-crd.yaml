apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
        description: >-
          A part of clusterwarden's policy for Argo CD's cluster Secrets that has an
          owner of its own. Guardrails add up, and any denial wins.
        properties:
          spec:
            description: >-
              What the selected cluster Secrets must be like. It adds to the Policy and to
              other Guardrails, and can loosen none of them.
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
                    description: >-
                      Keys that must be set, each with patterns for its value. An empty list allows
                      any value.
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
                      description: >-
                        CEL over `cluster`, `previous`, `requester`, `operation`, `now` and
                        `variables`. True means the Secret is fine.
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
                      description: CEL that gives the message. If it fails or is empty, `message` is used.
                      type: string
                    operations:
                      description: >-
                        The writes that it judges. Default CREATE and UPDATE. DELETE also covers
                        removing the type label.
                      items:
                        description: To Argo CD, gaining the type label is a creation and losing it a deletion.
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
                    description: "Setting this makes `exec-not-allowed` deny. Default: `argocd-k8s-auth` alone."
                    items:
                      nullable: true
                      properties:
                        args:
                          description: "A pattern for each argument, in order. Default: any arguments."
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
                          description: "The variables that may be set, each with a pattern for its value. Default: any but those that change which code runs, such as `LD_PRELOAD`."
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
                  description: >-
                    Exempts findings, which then neither deny nor warn. Every condition given must
                    hold; `users` and `groups` count as one.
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
                description: "Patterns for the namespaces of the Argo CD instances that it applies to. Default: all."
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
                    description: >-
                      Keys that must be set, each with patterns for its value. An empty list allows
                      any value.
                    nullable: true
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              managedBy:
                description: Who may be named as a Secret's manager.
                nullable: true
                properties:
                  allowed:
                    description: Values that `clusterwarden.io/managed-by` may have. This is not authorisation.
                    items:
                      type: string
                    nullable: true
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              mode:
                default: enforce
                description: >-
                  enforce denies, warn only warns, and audit only records. It is never stricter
                  than the Policy's mode. Default enforce.
                type: string
              profile:
                description: restricted also denies what the built-in rules call risky. Default baseline.
                type: string
              protected:
                description: Clusters that may not be deleted, retargeted or lose Applications.
                nullable: true
                properties:
                  selectors:
                    description: "Protects the Secrets that match any of these, except those annotated `clusterwarden.io/protected: \"false\"`."
                    items:
                      description: A Kubernetes label selector. An empty one matches everything.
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
                description: >-
                  deny, warn or off for each rule named. deny tightens a built-in rule for these
                  Secrets. warn and off reach only this Guardrail's own findings.
                nullable: true
                type: object
              selector:
                description: "Selects cluster Secrets by their labels. An update is judged if the Secret matches before or after it. Default: every cluster Secret."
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
                    description: >-
                      Ranges such as `10.20.0.0/14`. A server whose host is an address in one is
                      allowed too.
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
            description: >-
              Whether the Guardrail is in force, and what it finds in the stored cluster
              Secrets.
            properties:
              conditions:
                description: Ready is False if the Guardrail is not in force, and says why.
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
              matching:
                description: How many stored cluster Secrets it selects.
                type: integer
              observedGeneration:
                description: The generation that this status is about.
                type: integer
              violating:
                description: >-
                  How many of those have a finding of it, a warning included, that no exemption
                  covers.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
