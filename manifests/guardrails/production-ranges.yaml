# Production clusters are in the production network. Put in your own names and ranges.
apiVersion: clusterwarden.io/v1alpha1
kind: Guardrail
metadata:
  name: production-ranges
spec:
  selector:
    matchLabels: {env: prod}
  servers:
    allowed: ["https://*.prod.example.com:6443"]
    cidrs: [10.20.0.0/14]
  custom:
    # Without this, two writes would get round the range: one to drop the label, one to move.
    - id: stays-in-production
      operations: [UPDATE]
      expression: >-
        previous.labels.?env.orValue("") != "prod" || cluster.labels.?env.orValue("") == "prod"
      message: a production cluster stays one
      fix: delete the Secret and register the cluster anew, or ask for an exemption
