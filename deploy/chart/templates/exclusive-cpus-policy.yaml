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
    - name: "no"
      expression: '["0", "f", "F", "false", "FALSE", "False"]'
    - name: "yes"
      expression: '["1", "t", "T", "true", "TRUE", "True"]'
    - name: asks
      expression: >-
        variables.all.map(c, variables.notes[?("exclusive-cpus.stowage.dev/" + c.name)].orValue("")).map(own,
          own in variables.yes ? variables.guaranteed || {{ $policy.allowBurstable | default false }} :
          variables.guaranteed && !(own in variables.no) && !(variables.notes[?"stowage.dev/exclusive-cpus"].orValue("") in variables.no))
    - name: limits
      expression: variables.all.map(c, string(c.?resources.?limits.?cpu.orValue("0")))
    - name: cpus
      expression: >-
        variables.all.transformList(i, c, !variables.podLevel && variables.asks[i] && quantity(variables.limits[i]).isInteger() &&
          quantity(variables.limits[i]).compareTo(quantity(string(c.?resources.?requests.?cpu.orValue("0")))) == 0 ? quantity(variables.limits[i]).asInteger() : 0)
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
    # The request goes on a container that has resources, which in a Burstable pod not every one does.
    - name: holder
      expression: variables.cpus.indexOf(variables.cpus.max())
    - name: paths
      expression: >-
        ["requests", "limits"].map(list, (variables.holder < size(variables.inits) ? "/spec/initContainers/" + string(variables.holder) :
          "/spec/containers/" + string(variables.holder - size(variables.inits))) + "/resources/" + list + "/stowage.dev~1exclusive-cpus")
    - name: stale
      expression: >-
        !variables.ours ? [] : variables.all.transformList(i, c, c.?resources.?limits[?"stowage.dev/exclusive-cpus"].hasValue(),
          i < size(variables.inits) ? "/spec/initContainers/" + string(i) : "/spec/containers/" + string(i - size(variables.inits)))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.stale.map(at, JSONPatch{op: "remove", path: at + "/resources/requests/stowage.dev~1exclusive-cpus"}) +
          variables.stale.map(at, JSONPatch{op: "remove", path: at + "/resources/limits/stowage.dev~1exclusive-cpus"}) +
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
