{{- with $placeholder := include "stowage.placeholderName" . -}}
{{- $name := print $placeholder "-status" -}}
# The scheduler stops counting a pod that has ended, and a DaemonSet that surges replaces it without a pause,
# hundreds of times if the kubelet rejects each. So these ends are not recorded, and the agent replaces the pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "stowage.labels" $ | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
    objectSelector:
      matchLabels: {app.kubernetes.io/name: stowage-placeholder}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods/status]
  matchConditions:
    # The pods of a deleted Node must be collected.
    - name: kubelet
      expression: '"system:nodes" in request.userInfo.groups'
    - name: ends
      expression: object.status.?phase.orValue("") in ["Failed", "Succeeded"] && object.status.phase != oldObject.status.?phase.orValue("")
  variables:
    - name: deleted
      expression: has(object.metadata.deletionTimestamp)
    - name: deferral
      expression: object.metadata.labels[?"kubernetes.io/os"].orValue("")
  validations:
    # After a graceful shutdown it starts again.
    - expression: variables.deleted || has(oldObject.status.startTime) && object.status.?reason.orValue("") != "Terminated"
      message: Stowage's placeholder keeps its place while the kubelet rejects it or shuts down
    {{- if not (include "stowage.allocatablePolicyName" $) }}
    # The time in managedFields is that of this request. The limits free a pod whose agent is gone.
    - expression: >-
        !variables.deleted ? variables.deferral != "stowage-kept" :
        !variables.deferral.startsWith("stowage-") || has(namespaceObject.metadata.deletionTimestamp) ||
        dyn(object.metadata).managedFields.exists(m, timestamp(m.time) >
          timestamp(dyn(object.metadata).deletionTimestamp) + duration(variables.deferral == "stowage-kept" ? "2h" : "2m"))
      message: Stowage's placeholder keeps its place until its successor has its size
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "stowage.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
