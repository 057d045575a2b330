{{- if .Values.declaredFeaturesPolicy.enabled -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: {{ include "stowage.fullname" . }}-declared-features
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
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
  variables:
    - name: names
      expression: >-
        {
          "stowage.dev/strict-reservation": "Stowage/StrictReservation",
          "stowage.dev/exclusive-cpus": "Stowage/ExclusiveCPUs",
          "stowage.dev/exclusive-cpu-resize": "Stowage/ExclusiveCPUResize",
          "stowage.dev/cpu-partitions": "Stowage/CPUPartitions",
          "stowage.dev/memory-pinning": "Stowage/MemoryPinning",
          "stowage.dev/numa-alignment": "Stowage/NUMAAlignment",
          "stowage.dev/pull-limit": "Stowage/PullLimit",
          "stowage.dev/image-ageing": "Stowage/ImageAgeing",
          "stowage.dev/live-volume-limits": "Stowage/LiveVolumeLimits"
        }
    - name: have
      expression: object.?status.?declaredFeatures.orValue([]).map(name, string(name))
    # A label alone is no proof: it outlasts its feature while a pod selects it.
    - name: working
      expression: >-
        variables.names.filter(key, object.metadata.?labels[?key].orValue("") == "true" &&
          object.?status.?conditions.orValue([]).exists(c, c.type == key && c.status == "True"))
    - name: want
      expression: (variables.have.filter(name, !name.startsWith("Stowage/")) + variables.working.map(key, variables.names[key])).sort()
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.want == variables.have ? [] :
          [JSONPatch{op: "add", path: "/status/declaredFeatures", value: variables.want}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ include "stowage.fullname" . }}-declared-features
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
spec:
  policyName: {{ include "stowage.fullname" . }}-declared-features
{{- end }}
