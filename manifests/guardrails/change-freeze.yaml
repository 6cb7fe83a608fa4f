# During the freeze, production clusters are not added, removed or moved, and keep their labels. A
# label may be added, since any update can gain a default one. Credentials still rotate. Put in your
# own dates.
apiVersion: clusterwarden.io/v1alpha1
kind: Guardrail
metadata:
  name: change-freeze
spec:
  selector:
    matchLabels: {env: prod}
  variables:
    - name: isFrozen
      expression: now >= timestamp("2027-12-18T00:00:00Z") && now < timestamp("2028-01-03T00:00:00Z")
    - name: isUnchanged
      expression: >-
        operation == "UPDATE" && previous.server == cluster.server && previous.name == cluster.name
        && previous.labels.all(key, cluster.labels[?key] == optional.of(previous.labels[key]))
  custom:
    # It reads the requester, so it judges writes, and the audit does not flag what is stored.
    - id: frozen
      operations: [CREATE, UPDATE, DELETE]
      expression: >-
        !variables.isFrozen || variables.isUnchanged || "incident-response" in requester.groups
      message: production is frozen until 3 January
      fix: wait, or in an incident ask a member of incident-response
