{{- if (.Values.uninstall).release -}}
{{- $name := include "stowage.releaseName" . -}}
{{- range $i, $kind := list "ServiceAccount" "Role" "RoleBinding" }}
apiVersion: {{ ternary "v1" "rbac.authorization.k8s.io/v1" (eq $kind "ServiceAccount") }}
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels:
    {{- include "stowage.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: {{ $i | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- if eq $kind "Role" }}
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [{{ include "stowage.fullname" $ }}]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    resourceNames: [{{ $name }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
{{- else if eq $kind "RoleBinding" }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace }}
{{- end }}
---
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "3"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 0
  # For a pod that never starts.
  activeDeadlineSeconds: {{ add .Values.uninstall.timeoutSeconds 90 }}
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # Not the agents' labels, by which the DaemonSet would claim this pod.
      labels:
        app.kubernetes.io/name: stowage-release
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      # It reaches the API server as the agents do.
      hostNetwork: true
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        - operator: Exists
          effect: NoSchedule
        # These match no taint. They displace the defaults, which would let it onto a node that is down.
        {{- range list "not-ready" "unreachable" }}
        - key: node.kubernetes.io/{{ . }}
          value: never
          effect: NoExecute
        {{- end }}
      containers:
        - name: release
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - release
            - --daemonset={{ .Release.Namespace }}/{{ include "stowage.fullname" . }}
            - --timeout={{ .Values.uninstall.timeoutSeconds }}s
            - --helm-hook
          env:
            - name: JOB_NAME
              value: {{ $name }}
            {{- with include "stowage.apiServerEnv" . }}
            {{- . | nindent 12 }}
            {{- end }}
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
