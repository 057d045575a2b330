# The Leases by which a few nodes at a time take over their kubelets' policies.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "stowage.fullname" . }}-migration
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "stowage.fullname" . }}-migration
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "stowage.fullname" . }}-migration
subjects:
  - kind: ServiceAccount
    name: {{ include "stowage.serviceAccountName" . }}
    namespace: {{ .Release.Namespace }}
