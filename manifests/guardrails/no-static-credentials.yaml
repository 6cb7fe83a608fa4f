# Argo CD uses its cloud identity, or a credential that lasts a day at most.
apiVersion: clusterwarden.io/v1alpha1
kind: Guardrail
metadata:
  name: no-static-credentials
spec:
  variables:
    - name: isStored
      expression: cluster.auth in ["token", "basic", "certificate"] || cluster.tls.hasClientCertificate
  custom:
    - id: short-lived
      expression: >-
        !variables.isStored || (cluster.lifetimeSeconds != null && cluster.lifetimeSeconds <= 86400)
      messageExpression: >-
        "the " + cluster.auth + " credential does not end within a day of being issued"
      fix: use a cloud identity, or a ClusterRegistration with tokenTTL
