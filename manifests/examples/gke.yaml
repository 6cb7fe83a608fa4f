# A GKE cluster that is created, registered with Argo CD, and deleted with this file's objects.
# docs/gke.md says how to make the Secret `gcp`. Keep it out of this file: the deletion needs it.
apiVersion: clusterwarden.io/v1alpha1
kind: GCPProvider
metadata: {name: prod, namespace: fleet}
spec:
  projectID: my-project
  credentials: {secretRef: {name: gcp, key: key.json}}
---
apiVersion: clusterwarden.io/v1alpha1
kind: GKECluster
metadata: {name: shop, namespace: fleet, labels: {env: prod}}
spec:
  providerRef: {name: prod}
  location: europe-west1
  autopilot: true
  reclaimPolicy: Delete
