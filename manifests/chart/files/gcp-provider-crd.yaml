apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gcpproviders.clusterwarden.io
spec:
  group: clusterwarden.io
  names:
    kind: GCPProvider
    plural: gcpproviders
    singular: gcpprovider
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.projectID
      name: Project
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A Google Cloud project, and the credentials with which GKEClusters in this
          namespace use it.
        properties:
          spec:
            description: >-
              A Google Cloud project, and the credentials with which GKEClusters in this
              namespace use it.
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
        required:
        - spec
        title: GCPProvider
        type: object
    served: true
    storage: true
