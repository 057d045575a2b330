{{- if .Values.confinementPolicy.enabled -}}
{{- $taints := list "startup-taint.cluster-autoscaler.kubernetes.io/stowage" -}}
{{- /* The file may be YAML or JSON, of several documents or in UTF-16, so it is searched and not parsed. */ -}}
{{- $config := regexReplaceAll "(?m)^\\s*#.*$" (print (include "stowage.config" .) "\n" (include "stowage.overrides" .) | replace "\x00" "") "" -}}
{{- range regexFindAll "(?i)startupTaintKey[\\\\\"']*\\s*:[\\s\\\\\"']*[\\w./-]+" $config -1 -}}
{{- $taints = append $taints (regexFind "[\\w./-]+$" .) -}}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "stowage.fullname" . }}-confinement
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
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
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "stowage.serviceAccountName" . }}"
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
        variables.resource == "pods" && request.namespace == "{{ .Release.Namespace }}" &&
        variables.old.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "DaemonSet" && o.name == "{{ include "stowage.placeholderName" . }}")
    - name: withinCapacity
      expression: >-
        variables.new.?status.?allocatable.?cpu.hasValue() &&
        !quantity(variables.new.status.allocatable.cpu).isGreaterThan(quantity(variables.new.status.?capacity.?cpu.orValue("0")))
    - name: startupTaints
      expression: {{ $taints | uniq | toJson | squote }}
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
    {{- range $field := list "labels" "annotations" }}
    - expression: >-
        [variables.old, variables.new].all(o, o.metadata.?{{ $field }}.orValue({}).all(key,
          key.startsWith("stowage.dev/") || key.startsWith("volumes.stowage.dev/") ||
          {{- if eq $field "labels" }}
          key == "app.kubernetes.io/instance" && variables.handsOver && !variables.new.metadata.?labels[?key].hasValue() ||
          key == "kubernetes.io/os" && variables.isPlaceholder ||
          {{- end }}
          variables.old.metadata.?{{ $field }}[?key] == variables.new.metadata.?{{ $field }}[?key]))
      message: the agent may change only {{ $field }} under stowage.dev/
      reason: Forbidden
    {{- end }}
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "stowage.fullname" . }}-confinement
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
spec:
  policyName: {{ include "stowage.fullname" . }}-confinement
  validationActions: [Deny]
{{- end }}
