{{- with $placeholder := include "stowage.placeholderName" . -}}
{{- $name := print $placeholder "-shutdown" -}}
# A kubelet that shuts its node down fails every pod. A DaemonSet that surges replaces a failed one without a pause,
# and would leave hundreds. So the placeholder is not marked as failed, and starts again after the boot.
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
  validations:
    # A running pod is "Terminated". That one stays only where the allocatable policy makes it safe at a boot.
    - expression: >-
        has(object.metadata.deletionTimestamp) ||
        !(object.status.?reason.orValue("") in ["NodeShutdown"{{ if include "stowage.allocatablePolicyName" $ }}, "Terminated"{{ end }}])
      message: Stowage's placeholder keeps its place while the node shuts down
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
