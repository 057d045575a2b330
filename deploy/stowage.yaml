# Stowage with the chart's default values and no placeholder, for kubectl apply. Written by "make manifest".
# Put your configuration in the ConfigMap: the agents reload it.
apiVersion: v1
kind: Namespace
metadata:
  name: stowage
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
# Source: stowage/templates/resourcequota.yaml
apiVersion: v1
kind: ResourceQuota
metadata:
  name: stowage
  namespace: stowage
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
spec:
  hard:
    pods: 1G
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [system-node-critical]
---
# Source: stowage/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: stowage
  namespace: stowage
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
---
# Source: stowage/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
data:
  config.yaml: |-
    apiVersion: stowage.dev/v1alpha1
    kind: StowageConfiguration
metadata:
  name: stowage
  namespace: stowage
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    stowage.dev/config-source: values
---
# Source: stowage/templates/rbac-all-pods.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage-all-pods
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [stowage-all-pods]
    verbs: [patch]
---
# Source: stowage/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  # As its node, an agent can read only that node's pods.
  - apiGroups: [authentication.k8s.io]
    resources: [nodes]
    verbs: ["impersonate:associated-node"]
  - apiGroups: [""]
    resources: [pods]
    verbs: ["impersonate-on:associated-node:list", "impersonate-on:associated-node:watch"]
  # To learn whether an eviction would count against a Job's backoffLimit.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [stowage-all-pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes/status, pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [noderesourcetopologies.topology.node.k8s.io]
    verbs: [list, watch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, list, watch, create, update, delete]
---
# Source: stowage/templates/rbac-all-pods.yaml
# For agents that cannot impersonate their nodes. They take themselves out of it as soon as all can.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stowage-all-pods
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    # Argo CD does not compare a hook with its source, so it does not heal the emptied binding.
    argocd.argoproj.io/hook: Sync
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stowage-all-pods
subjects:
  - kind: ServiceAccount
    name: stowage
    namespace: stowage
---
# Source: stowage/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stowage
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: stowage
subjects:
  - kind: ServiceAccount
    name: stowage
    namespace: stowage
---
# Source: stowage/templates/rbac-migration.yaml
# The Leases by which a few nodes at a time take over their kubelets' policies.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stowage-migration
  namespace: stowage
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, delete]
---
# Source: stowage/templates/rbac-migration.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stowage-migration
  namespace: stowage
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: stowage-migration
subjects:
  - kind: ServiceAccount
    name: stowage
    namespace: stowage
---
# Source: stowage/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stowage
  namespace: stowage
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stowage
      app.kubernetes.io/instance: "stowage"
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  minReadySeconds: 10
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stowage
        app.kubernetes.io/instance: "stowage"
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: stowage
      priorityClassName: "system-node-critical"
      # The agent starts before the pod network, and reads the kubelet's settings from its process.
      hostNetwork: true
      hostPID: true
      enableServiceLinks: false
      # A replaced agent serves until its successor has its image and is ready, and then stops at once.
      terminationGracePeriodSeconds: 120
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: stowage
          image: "stowage.dev/stowage:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/stowage/config.yaml
            - --config-dir=/etc/stowage
            - --listen=:9847
            - --runtime-socket=/run/containerd/containerd.sock
            - --nri-socket=/var/run/nri/nri.sock
            - --log-level=info
            - --install-pull-gate=auto
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: DBUS_SYSTEM_BUS_ADDRESS
              value: unix:path=/run/dbus/system_bus_socket
          ports:
            - name: metrics
              containerPort: 9847
              # This binds nothing. Pods of two versions have two addresses, so that the scheduler lets them overlap.
              hostIP: 127.217.89.113
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            # A successor opens its port only once the old agent has stopped, which may take its whole grace period.
            initialDelaySeconds: 20
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
            terminationGracePeriodSeconds: 30
          resources:
            requests:
              cpu: 10m
              memory: 48Mi
          securityContext:
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/stowage
              readOnly: true
            - name: cgroup
              mountPath: /sys/fs/cgroup
            - name: run
              mountPath: /run/stowage
            - name: state
              mountPath: /var/lib/stowage
            - name: runtime
              mountPath: /run/containerd
              mountPropagation: HostToContainer
              readOnly: true
            - name: nri
              mountPath: /var/run/nri
              mountPropagation: HostToContainer
              readOnly: true
            - name: dbus
              mountPath: /run/dbus
              mountPropagation: HostToContainer
              readOnly: true
            - name: plugins-registry
              mountPath: /var/lib/kubelet/plugins_registry
              mountPropagation: HostToContainer
              readOnly: true
            - name: plugins
              mountPath: /var/lib/kubelet/plugins
              mountPropagation: HostToContainer
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: stowage
        - name: cgroup
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
        - name: run
          hostPath:
            path: /run/stowage
            type: DirectoryOrCreate
        - name: state
          hostPath:
            path: /var/lib/stowage
            type: DirectoryOrCreate
        - name: runtime
          hostPath:
            path: /run/containerd
            type: DirectoryOrCreate
        - name: nri
          hostPath:
            path: /var/run/nri
            type: DirectoryOrCreate
        - name: dbus
          hostPath:
            path: /run/dbus
            type: DirectoryOrCreate
        - name: plugins-registry
          hostPath:
            path: /var/lib/kubelet/plugins_registry
            type: DirectoryOrCreate
        - name: plugins
          hostPath:
            path: /var/lib/kubelet/plugins
            type: DirectoryOrCreate
---
# Source: stowage/templates/confinement-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stowage-confinement
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes, nodes/status, pods/status, pods/resize]
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [events]
      - apiGroups: [storage.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [csinodes]
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, DELETE]
        resources: [leases]
      - apiGroups: [topology.node.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [noderesourcetopologies]
  matchConditions:
    - name: agent
      expression: request.userInfo.username == "system:serviceaccount:stowage:stowage"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: resource
      expression: request.resource.resource
    # A creation has no old object, and a deletion no new one.
    - name: old
      expression: "dyn(oldObject) == null ? dyn(object) : dyn(oldObject)"
    - name: new
      expression: "dyn(object) == null ? dyn(oldObject) : dyn(object)"
    # An agent whose pod is being deleted leaves its DaemonSet, so that its successor starts beside it.
    - name: handsOver
      expression: >-
        variables.resource == "pods" && variables.old.metadata.?deletionTimestamp.hasValue() &&
        request.userInfo.?extra[?"authentication.kubernetes.io/pod-uid"][?0].orValue("") == variables.old.metadata.uid
    - name: isPlaceholder
      expression: >-
        variables.resource == "pods" && request.namespace == "stowage" &&
        variables.old.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "DaemonSet" && o.name == "")
    - name: withinCapacity
      expression: >-
        variables.new.?status.?allocatable.?cpu.hasValue() &&
        !quantity(variables.new.status.allocatable.cpu).isGreaterThan(quantity(variables.new.status.?capacity.?cpu.orValue("0")))
    - name: startupTaints
      expression: '["startup-taint.cluster-autoscaler.kubernetes.io/stowage"]'
  validations:
    - expression: variables.node != ""
      message: the token names no node; the agent needs the token of its own pod
      reason: Forbidden
    - expression: >-
        [variables.old, variables.new].all(o, variables.node == (
          variables.resource == "pods" ? o.spec.?nodeName.orValue("") :
          variables.resource == "leases" ? (o.metadata.name.startsWith("stowage-migration-") ? o.spec.?holderIdentity.orValue("") : "") :
          variables.resource == "events" ? o.?source.?host.orValue("") : o.metadata.name))
      messageExpression: '"the agent of node " + variables.node + " may write only its own node''s objects"'
      reason: Forbidden
    - expression: >-
        [variables.old, variables.new].all(o, o.metadata.?labels.orValue({}).all(key,
          key.startsWith("stowage.dev/") || key.startsWith("volumes.stowage.dev/") ||
          key == "app.kubernetes.io/instance" && variables.handsOver && !variables.new.metadata.?labels[?key].hasValue() ||
          key == "kubernetes.io/os" && variables.isPlaceholder ||
          variables.old.metadata.?labels[?key] == variables.new.metadata.?labels[?key]))
      message: the agent may change only labels under stowage.dev/
      reason: Forbidden
    - expression: >-
        [variables.old, variables.new].all(o, o.metadata.?annotations.orValue({}).all(key,
          key.startsWith("stowage.dev/") || key.startsWith("volumes.stowage.dev/") ||
          variables.old.metadata.?annotations[?key] == variables.new.metadata.?annotations[?key]))
      message: the agent may change only annotations under stowage.dev/
      reason: Forbidden
    - expression: >-
        variables.old.metadata.?finalizers == variables.new.metadata.?finalizers &&
        (variables.resource == "noderesourcetopologies" ||
          variables.old.metadata.?ownerReferences == variables.new.metadata.?ownerReferences)
      message: the agent may not change finalizers or owners
      reason: Forbidden
    - expression: >-
        variables.resource != "nodes" ||
        [variables.old, variables.new].all(o, o.?spec.orValue({}).all(field,
          field == "taints" || variables.old.?spec[?field] == variables.new.?spec[?field])) &&
        variables.old.?spec.?taints.orValue([]).all(t,
          t.key in variables.startupTaints || t in variables.new.?spec.?taints.orValue([])) &&
        variables.new.?spec.?taints.orValue([]).all(t, t in variables.old.?spec.?taints.orValue([]))
      message: in a Node's spec the agent may only remove its start-up taint
      reason: Forbidden
    - expression: >-
        variables.resource != "nodes" ||
        [variables.old, variables.new].all(o, o.?status.orValue({}).all(field,
          field in ["conditions", "declaredFeatures", "capacity", "allocatable"] || variables.old.?status[?field] == variables.new.?status[?field]) &&
        o.?status.?conditions.orValue([]).all(c,
          c.type == "StowageReady" || c.type.startsWith("stowage.dev/") ||
          [variables.old, variables.new].all(p, c in p.?status.?conditions.orValue([]))) &&
        ["capacity", "allocatable"].all(list, o.?status[?list].orValue({}).all(name,
          name.startsWith("stowage.dev/") || variables.old.?status[?list][?name] == variables.new.?status[?list][?name] ||
          list == "allocatable" && name == "cpu" && variables.withinCapacity)) &&
        o.?status.?declaredFeatures.orValue([]).all(name,
          name.startsWith("Stowage/") ||
          [variables.old, variables.new].all(p, name in p.?status.?declaredFeatures.orValue([]))))
      message: in a Node's status the agent may change only its own conditions, resources and declared features
      reason: Forbidden
    - expression: request.?subResource.orValue("") != "resize" || variables.isPlaceholder
      message: the agent may resize only its placeholder
      reason: Forbidden
---
# Source: stowage/templates/eviction-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stowage-eviction-label
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
    objectSelector:
      matchExpressions:
        - key: stowage.dev/eviction
          operator: DoesNotExist
  matchConditions:
    - name: agent
      expression: request.userInfo.username == "system:serviceaccount:stowage:stowage"
  validations:
    - expression: "false"
      message: the agent's Evictions must have the label stowage.dev/eviction
      reason: Forbidden
---
# Source: stowage/templates/eviction-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stowage-eviction-node
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
    objectSelector:
      matchExpressions:
        - key: stowage.dev/eviction
          operator: Exists
  matchConditions:
    - name: agent
      expression: request.userInfo.username == "system:serviceaccount:stowage:stowage"
  paramKind:
    apiVersion: v1
    kind: Pod
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
  validations:
    - expression: params.metadata.name != request.name || variables.node != "" && params.spec.?nodeName.orValue("") == variables.node
      message: the agent may evict only its own node's pods
      reason: Forbidden
    - expression: >-
        params.metadata.name != request.name ||
        params.metadata.?deletionTimestamp.hasValue() && request.userInfo.?extra[?"authentication.kubernetes.io/pod-uid"][?0].orValue("") == params.metadata.uid ||
        request.namespace == "stowage" &&
        params.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "DaemonSet" && o.name == "") ||
        params.?status.?phase.orValue("") == "Pending" &&
        [params.status.?initContainerStatuses.orValue([]), params.status.?containerStatuses.orValue([]), params.status.?ephemeralContainerStatuses.orValue([])].all(
        list, list.all(c, c.?containerID.orValue("") == "" && c.?restartCount.orValue(0) == 0 &&
        !c.?state.?running.hasValue() && !c.?state.?terminated.hasValue() && !c.?lastState.?terminated.hasValue()))
      message: the agent may evict only a pod of which no container has run, its placeholder, or its own once that is being deleted
      reason: Forbidden
---
# Source: stowage/templates/rbac-all-pods-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stowage-all-pods
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rbac.authorization.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [clusterrolebindings]
        resourceNames: [stowage-all-pods]
  matchConditions:
    - name: agent
      expression: request.userInfo.username == "system:serviceaccount:stowage:stowage"
  validations:
    - expression: >-
        size(object.?subjects.orValue([])) == 0 &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?annotations == oldObject.metadata.?annotations &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
      message: the agent may only empty this binding
      reason: Forbidden
---
# Source: stowage/templates/confinement-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stowage-confinement
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: stowage-confinement
  validationActions: [Deny]
---
# Source: stowage/templates/eviction-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stowage-eviction-label
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: stowage-eviction-label
  validationActions: [Deny]
---
# Source: stowage/templates/eviction-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stowage-eviction-node
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: stowage-eviction-node
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Deny
---
# Source: stowage/templates/rbac-all-pods-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stowage-all-pods
  labels:
    app.kubernetes.io/name: stowage
    app.kubernetes.io/instance: "stowage"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: stowage-all-pods
  validationActions: [Deny]
