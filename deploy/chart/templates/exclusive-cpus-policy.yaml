{{- $policy := .Values.exclusiveCPUsPolicy | default dict -}}
{{- if $policy.enabled -}}
{{- if not (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version) -}}
{{- fail "exclusiveCPUsPolicy needs Kubernetes 1.36; before that, have your pods request stowage.dev/exclusive-cpus themselves" -}}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "stowage.fullname" . }}-exclusive-cpus
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  # A webhook may add a sidecar, and so change the amount or the pod's class.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector: {{ $policy.namespaceSelector | default dict | toJson }}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    # A kubelet would reject a pod that comes without the scheduler, as static ones do.
    - name: scheduled
      expression: object.spec.?nodeName.orValue("") == "" && !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "DaemonSet")
  variables:
    - name: notes
      expression: object.metadata.?annotations.orValue({})
    - name: inits
      expression: object.spec.?initContainers.orValue([]).map(c, dyn(c))
    - name: all
      expression: variables.inits + object.spec.containers.map(c, dyn(c))
    # The policy leaves alone a request that it did not make.
    - name: ours
      expression: '"stowage.dev/added-request" in variables.notes'
    - name: byHand
      expression: '!variables.ours && variables.all.exists(c, c.?resources.?limits[?"stowage.dev/exclusive-cpus"].hasValue())'
    - name: podLevel
      expression: >-
        [object.spec.?resources.?requests.orValue({}), object.spec.?resources.?limits.orValue({})].exists(list, size(list) > 0)
    - name: guaranteed
      expression: >-
        variables.all.all(c, ["cpu", "memory"].all(name,
          quantity(string(c.?resources.?limits[?name].orValue("0"))).isGreaterThan(quantity("0")) &&
          quantity(string(c.resources.limits[name])).compareTo(quantity(string(c.?resources.?requests[?name].orValue("0")))) == 0))
    - name: declines
      expression: variables.notes[?"stowage.dev/exclusive-cpus"].orValue("") in ["0", "f", "F", "false", "FALSE", "False"]
    - name: cpus
      expression: >-
        variables.all.map(c, !variables.podLevel && variables.guaranteed && !variables.declines && quantity(string(c.resources.limits.cpu)).isInteger() ?
          quantity(string(c.resources.limits.cpu)).asInteger() : 0)
    {{- if eq ($policy.scope | default "container") "pod" }}
    # What goes on running: sidecars and ordinary containers. An init container runs beside the sidecars before it.
    - name: lasting
      expression: >-
        variables.cpus.transformList(i, n, i >= size(variables.inits) || variables.inits[i].?restartPolicy.orValue("") == "Always" ? n : 0)
    - name: amount
      expression: variables.cpus.transformList(i, n, n + ([0] + variables.lasting.slice(0, i)).sum()).max()
    {{- else }}
    - name: amount
      expression: variables.cpus.max()
    {{- end }}
    - name: paths
      expression: '["requests", "limits"].map(list, "/spec/containers/0/resources/" + list + "/stowage.dev~1exclusive-cpus")'
    - name: stale
      expression: >-
        !variables.ours ? [] : object.spec.containers.transformList(i, c, c.?resources.?limits[?"stowage.dev/exclusive-cpus"].hasValue(), i)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.stale.map(i, JSONPatch{op: "remove", path: "/spec/containers/" + string(i) + "/resources/requests/stowage.dev~1exclusive-cpus"}) +
          variables.stale.map(i, JSONPatch{op: "remove", path: "/spec/containers/" + string(i) + "/resources/limits/stowage.dev~1exclusive-cpus"}) +
          (variables.byHand || variables.amount == 0 ? [] :
            variables.paths.map(path, JSONPatch{op: "add", path: path, value: string(variables.amount)}) +
            (has(object.metadata.annotations) ? [] : [JSONPatch{op: "add", path: "/metadata/annotations", value: {}}]) +
            [JSONPatch{op: "add", path: "/metadata/annotations/stowage.dev~1added-request", value: "true"}])
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "stowage.fullname" . }}-exclusive-cpus
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
spec:
  policyName: {{ include "stowage.fullname" . }}-exclusive-cpus
{{- end }}
