{{- if .Values.confinementPolicy.enabled -}}
{{- /*
An Eviction does not name its pod's node, so one policy takes the namespace's pods as its
parameters. Parameters are looked up before the user is matched. That policy therefore selects
by a label, which keeps drains out of it, and the other holds the agent to that label.
*/ -}}
{{- $label := "stowage.dev/eviction" -}}
{{- range $lookup := list false true }}
{{- $name := print (include "stowage.fullname" $) (ternary "-eviction-node" "-eviction-label" $lookup) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "stowage.labels" $ | nindent 4 }}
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
        - key: {{ $label }}
          operator: {{ ternary "Exists" "DoesNotExist" $lookup }}
  matchConditions:
    - name: agent
      expression: request.userInfo.username == "system:serviceaccount:{{ $.Release.Namespace }}:{{ include "stowage.serviceAccountName" $ }}"
  {{- if $lookup }}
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
        request.namespace == "{{ $.Release.Namespace }}" &&
        params.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "DaemonSet" && o.name == "{{ include "stowage.placeholderName" $ }}") ||
        params.?status.?phase.orValue("") == "Pending" &&
        [params.status.?initContainerStatuses.orValue([]), params.status.?containerStatuses.orValue([]), params.status.?ephemeralContainerStatuses.orValue([])].all(
        list, list.all(c, c.?containerID.orValue("") == "" && c.?restartCount.orValue(0) == 0 &&
        !c.?state.?running.hasValue() && !c.?state.?terminated.hasValue() && !c.?lastState.?terminated.hasValue()))
      message: the agent may evict only a pod of which no container has run, its placeholder, or its own once that is being deleted
      reason: Forbidden
  {{- else }}
  validations:
    - expression: "false"
      message: the agent's Evictions must have the label {{ $label }}
      reason: Forbidden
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
  {{- if $lookup }}
  paramRef:
    selector: {}
    parameterNotFoundAction: Deny
  {{- end }}
{{- end }}
{{- end }}
