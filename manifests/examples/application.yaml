# clusterwarden, deployed by Argo CD from a Git repository that holds this project.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: clusterwarden
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/clusterwarden.git
    path: manifests/chart
    helm:
      valuesObject:
        image: {repository: registry.example.com/clusterwarden}
        policy: {mode: audit}
        # Stops a sync whose image cannot be pulled, or whose policy does not load.
        preflight: always
  destination: {name: in-cluster, namespace: clusterwarden}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
  # caBundle needs no entry, because the chart leaves it out. AKS adds to the namespaceSelector
  # of every webhook; if that shows as a difference, add:
  #
  # ignoreDifferences:
  #   - {group: admissionregistration.k8s.io, kind: "*", managedFieldsManagers: [admissionsenforcer]}
