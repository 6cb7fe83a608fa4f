# Passes the facts that policy.yaml computes to a chart, for each cluster that has a ClusterClass.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata:
  name: addons
  namespace: argocd
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - clusters:
        selector:
          matchExpressions: [{key: cluster-class, operator: Exists}]
  template:
    metadata:
      name: "addons-{{ .name }}"
    spec:
      project: default
      destination: {server: "{{ .server }}", namespace: kube-system}
      source:
        repoURL: https://git.example.com/platform/addons.git
        path: chart
        helm:
          valuesObject:
            kubernetesVersion: "{{ .metadata.annotations.version }}"
            region: '{{ index .metadata.annotations "region" }}'
            account: '{{ index .metadata.annotations "account" }}'
