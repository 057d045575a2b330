{{- with $name := include "stowage.allocatablePolicyName" . -}}
# A starting kubelet admits its pods again by the Node's allocatable, and counts the placeholder at its last size.
# So while the placeholder withholds CPUs, allocatable falls only as far as leaves the other pods all that the
# kubelet offers. Nor does it rise, since the placeholder must grow first. The agent then moves both.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "stowage.labels" $ | nindent 4 }}
spec:
  # A kubelet's status must get through whatever happens here.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes/status]
  matchConditions:
    - name: withholds
      expression: object.metadata.?annotations[?"stowage.dev/withheld-cpu"].hasValue()
    - name: not-the-agent
      expression: request.userInfo.username != "system:serviceaccount:{{ $.Release.Namespace }}:{{ include "stowage.serviceAccountName" $ }}"
    # Other writes repeat the stored amount, which need not be the kubelet's.
    - name: states-the-amount
      expression: >-
        object.status.allocatable.cpu != oldObject.status.allocatable.cpu ||
        object.status.conditions.exists(c, c.type == "Ready" &&
          !oldObject.status.conditions.exists(old, old.type == c.type && old.lastHeartbeatTime == c.lastHeartbeatTime))
  variables:
    {{- range $variable, $amount := dict
      "kubelets" "object.status.allocatable.cpu"
      "stored" "oldObject.status.allocatable.cpu"
      "withheld" `object.metadata.annotations["stowage.dev/withheld-cpu"]`
    }}
    - name: {{ $variable }}
      expression: int(quantity(string({{ $amount }})).asApproximateFloat() * 1000.0 + 0.5)
    {{- end }}
    - name: held
      expression: "[variables.stored, variables.kubelets + variables.withheld].min()"
    - name: note
      expression: '"/metadata/annotations/stowage.dev~1kubelet-allocatable-cpu"'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: variables.note, value: string(object.status.allocatable.cpu)}] + (
            variables.held == variables.kubelets ?
            [JSONPatch{op: "remove", path: variables.note}] :
            [JSONPatch{op: "replace", path: "/status/allocatable/cpu", value: string(variables.held) + "m"}])
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "stowage.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
