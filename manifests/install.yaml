# Rendered from manifests/chart. Do not edit: change the chart and run hack/generate.
apiVersion: v1
kind: Namespace
metadata:
  name: clusterwarden
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
spec:
  maxUnavailable: 1
  # A replica that serves nothing should not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: clusterwarden

---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
data:
  policy.yaml: |
    apiVersion: clusterwarden.io/v1alpha1
    kind: Policy
    spec: {}

---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
rules:
  # Index the cluster Secrets, for uniqueness and for repair. RBAC cannot select by label.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  # Know which Applications and projects depend on a cluster before it changes or goes.
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets, appprojects]
    verbs: [list, watch]
  # Report what happened, and read back what was already reported.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch, list]
  # Webhook: confirm a suspected duplicate against the live Secret.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # Reconciler: read sources' kubeconfigs, and write the generated cluster Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update, delete]
  # Reconciler: follow registrations, and create one for each discovered source.
  - apiGroups: [clusterwarden.io]
    resources: [clusterregistrations]
    verbs: [get, list, watch, create]
  # Reconciler: say why a cluster is or is not registered.
  - apiGroups: [clusterwarden.io]
    resources: [clusterregistrations/status]
    verbs: [patch]
  # Reconciler: discover Cluster API clusters.
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  # Reconciler: discover ClusterProfiles.
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [get, list, watch]
  # Reconciler: discover Crossplane clusters.
  - apiGroups: ["container.gcp.upbound.io","container.gcp.m.upbound.io","container.gcp.crossplane.io"]
    resources: ["clusters"]
    verbs: [get, list, watch]
  # Reconciler: discover Crossplane clusters.
  - apiGroups: ["eks.aws.upbound.io","eks.aws.m.upbound.io"]
    resources: ["clusterauths"]
    verbs: [get, list, watch]
  # Reconciler: discover Crossplane clusters.
  - apiGroups: ["containerservice.azure.upbound.io","containerservice.azure.m.upbound.io"]
    resources: ["kubernetesclusters"]
    verbs: [get, list, watch]
  # Webhook: publish its CA in caBundle, and restore it if it is blanked.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [clusterwarden]
    verbs: [get, list, watch, patch]
  # Reconciler: tell a source that was deleted from one whose CRD is being removed.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # Reconciler: the UID of kube-system identifies this hub, and so reveals a restored copy.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: clusterwarden
subjects:
  - kind: ServiceAccount
    name: clusterwarden
    namespace: "clusterwarden"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
  namespace: "clusterwarden"
rules:
  # Elect the replica that writes, and claim servers and names across replicas.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # Webhook: release claims, and sweep up those that lapsed.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, delete]
  # Webhook: store its first certificate. RBAC cannot limit a create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # Webhook: share the certificate between replicas, and rotate it.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [clusterwarden-tls]
    verbs: [get, update]
  # Reconciler: start the record of removals. RBAC cannot limit a create by name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  # Reconciler: keep that record, so that a restart does not forget recent removals.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [clusterwarden-removals]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
  namespace: "clusterwarden"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: clusterwarden
subjects:
  - kind: ServiceAccount
    name: clusterwarden
    namespace: "clusterwarden"

---
apiVersion: v1
kind: Service
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
spec:
  selector:
    app.kubernetes.io/name: clusterwarden
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}

---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: clusterwarden
  namespace: "clusterwarden"
  labels:
    app.kubernetes.io/name: clusterwarden
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: clusterwarden
  template:
    metadata:
      labels:
        app.kubernetes.io/name: clusterwarden
    spec:
      serviceAccountName: clusterwarden
      # Room for the shutdown delay and the drain that follows it.
      terminationGracePeriodSeconds: 30
      # The Service would otherwise set CLUSTERWARDEN_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: clusterwarden
          image: "clusterwarden:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --policy=/etc/clusterwarden/policy/policy.yaml
            - --listen=0.0.0.0:10250
            - --metrics-listen=0.0.0.0:8080
            - --namespace=clusterwarden
            - --shutdown-delay=10s
          ports:
            # The kubelet's port, which firewalls already open to the control plane.
            - {name: webhook, containerPort: 10250}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders, because the kubelet never updates a subPath mount.
          volumeMounts:
            - {name: policy, mountPath: /etc/clusterwarden/policy, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: clusterwarden}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: clusterwarden
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: clusterwarden

---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
webhooks:
  - name: mutate.clusterwarden.io
    failurePolicy: Fail
    sideEffects: None
    reinvocationPolicy: IfNeeded
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: clusterwarden
        namespace: "clusterwarden"
        port: 443
        path: /mutate
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    objectSelector:
      matchLabels:
        argocd.argoproj.io/secret-type: cluster
    matchConditions:
      - name: not-a-break-glass-group
        expression: >-
          !request.userInfo.?groups.orValue([]).exists(group, group in ["clusterwarden:break-glass"])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: clusterwarden
  labels:
    app.kubernetes.io/name: clusterwarden
webhooks:
  - name: validate.clusterwarden.io
    failurePolicy: Fail
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: clusterwarden
        namespace: "clusterwarden"
        port: 443
        path: /validate
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    objectSelector:
      matchLabels:
        argocd.argoproj.io/secret-type: cluster
    matchConditions:
      - name: not-a-break-glass-group
        expression: >-
          !request.userInfo.?groups.orValue([]).exists(group, group in ["clusterwarden:break-glass"])
  # Deletions fail open, or an outage would leave namespaces stuck in Terminating.
  - name: delete.clusterwarden.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    admissionReviewVersions: [v1]
    timeoutSeconds: 5
    clientConfig:
      service:
        name: clusterwarden
        namespace: "clusterwarden"
        port: 443
        path: /validate
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [secrets]
        operations: [DELETE]
        scope: Namespaced
    objectSelector:
      matchLabels:
        argocd.argoproj.io/secret-type: cluster
    matchConditions:
      - name: not-a-break-glass-group
        expression: >-
          !request.userInfo.?groups.orValue([]).exists(group, group in ["clusterwarden:break-glass"])
