{{- with $name := include "stowage.placeholderName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "stowage.labels" $ | nindent 4 }}
{{- $rights := list (dict "role" $name "account" (include "stowage.serviceAccountName" $) "resource" "pods/resize" "verb" "patch") }}
{{- $evictsItself := not (include "stowage.allocatablePolicyName" $) }}
{{- if $evictsItself }}
{{- $rights = append $rights (dict "role" (print $name "-eviction") "account" $name "resource" "pods/eviction" "verb" "create") }}
{{- end }}
{{- range $right := $rights }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $right.role }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "stowage.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [{{ $right.resource }}]
    verbs: [{{ $right.verb }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $right.role }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "stowage.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $right.role }}
subjects:
  - kind: ServiceAccount
    name: {{ $right.account }}
    namespace: {{ $.Release.Namespace }}
{{- end }}
{{- if and $evictsItself $.Values.confinementPolicy.enabled }}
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
  matchConditions:
    - name: placeholder
      expression: request.userInfo.username == "system:serviceaccount:{{ $.Release.Namespace }}:{{ $name }}"
  validations:
    - expression: request.userInfo.?extra[?"authentication.kubernetes.io/pod-name"][?0].orValue("") == request.name
      message: a placeholder may evict only itself
      reason: Forbidden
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
{{- end }}
