# A team's clusters are in its own AppProject, and only the platform team changes that.
apiVersion: clusterwarden.io/v1alpha1
kind: Guardrail
metadata:
  name: project-per-team
spec:
  selector:
    matchExpressions: [{key: team, operator: Exists}]
  variables:
    - name: team
      expression: cluster.labels.?team.orValue("")
  custom:
    - id: own-project
      expression: cluster.project == variables.team
      messageExpression: >-
        "the clusters of team " + variables.team + " belong to the project of that name"
      fix: set project
    - id: platform-moves-clusters
      operations: [UPDATE]
      # The reconciler writes for whoever may edit registrations in the source's namespace.
      expression: >-
        previous.project == cluster.project || "platform" in requester.groups
        || (requester.isReconciler && cluster.source.namespace == "platform")
      message: only the platform team moves a cluster to another project
      fix: ask the platform team
