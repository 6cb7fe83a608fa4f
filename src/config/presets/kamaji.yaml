# Kamaji's hosted control planes. To connect through the Service, use the key admin.svc.
name: kamaji
group: kamaji.clastix.io
kind: TenantControlPlane
ready: object.?status.?kubernetesResources.?version.?status.orValue("") == "Ready"
paused: '"kamaji.clastix.io/paused" in object.metadata.annotations'
kubeconfig: {secret: object.status.kubeconfig.admin.secretName, key: '"admin.conf"'}
