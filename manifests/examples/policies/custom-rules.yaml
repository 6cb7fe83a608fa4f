# yaml-language-server: $schema=../../../docs/policy.schema.json
# A team's own rules, in CEL: on the cluster, on the change, and on who makes it.
apiVersion: clusterwarden.io/v1alpha1
kind: Policy
spec:
  custom:
    - id: prod-has-project
      expression: cluster.labels.?env.orValue("") != "prod" || cluster.project != ""
      message: production clusters belong to a project
      fix: set project
    - id: platform-changes-env
      expression: >-
        previous == null || previous.labels.?env == cluster.labels.?env
        || "platform" in requester.groups
      message: only the platform team moves a cluster between environments
      fix: ask the platform team
    - id: no-system-namespaces
      expression: cluster.namespaces.all(name, !name.startsWith("kube-"))
      message: the cluster is scoped to a system namespace
      action: warn
