# Teaches Argo CD the health of ClusterRegistrations and GKEClusters. Merge it into your argocd-cm:
#
#   kubectl -n argocd patch configmap argocd-cm --patch-file manifests/examples/argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.clusterwarden.io_ClusterRegistration: |
    local health = {
      Registered = "Healthy",
      Observed = "Healthy",
      SourceNotReady = "Progressing",
      SourceDeleting = "Progressing",
      AwaitingJoin = "Progressing",
      AwaitingApproval = "Progressing",
      Suspended = "Suspended",
      Paused = "Suspended",
      Ignored = "Suspended",
    }
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if condition.type == "Ready" and condition.observedGeneration == obj.metadata.generation then
        return {status = health[condition.reason] or "Degraded", message = condition.message}
      end
    end
    return {status = "Progressing", message = "Waiting for clusterwarden"}
  resource.customizations.health.clusterwarden.io_GKECluster: |
    local isUnderWay = {Creating = true, Updating = true, OperationBlocked = true}
    local result = {status = "Progressing", message = "Waiting for clusterwarden"}
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if condition.observedGeneration == obj.metadata.generation then
        if condition.status ~= "True" then
          return {status = isUnderWay[condition.reason] and "Progressing" or "Degraded", message = condition.message}
        end
        result = {status = "Healthy", message = condition.message}
      end
    end
    return result
