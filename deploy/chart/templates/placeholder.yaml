{{- with $name := include "stowage.placeholderName" . -}}
{{- $labels := dict "app.kubernetes.io/name" "stowage-placeholder" "app.kubernetes.io/instance" $.Release.Name | toJson -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
  labels:
    {{- include "stowage.labels" $ | nindent 4 }}
# The highest that is not critical, since a kubelet evicts other pods to admit a critical one.
value: 1000000000
preemptionPolicy: Never
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace }}
  labels: {{ $labels }}
spec:
  selector:
    matchLabels: {{ $labels }}
  # The old pod withholds the CPUs until the agent has had time to resize the new one.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 100%
      maxUnavailable: 0
  minReadySeconds: {{ $.Values.minReadySeconds }}
  template:
    metadata:
      labels: {{ $labels }}
      annotations:
        stowage.dev/placeholder: "true"
        stowage.dev/exclusive-cpus: "false"
        cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
    spec:
      priorityClassName: {{ $name }}
      # It takes no pod address, and starts before the pod network.
      hostNetwork: true
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 6
      {{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: placeholder
          image: {{ include "stowage.image" $ }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [placeholder]
          env:
            - {name: GOMAXPROCS, value: "1"}
          {{- if include "stowage.allocatablePolicyName" $ }}
          # The scheduler counts it meanwhile, so that its successor or a lower allocatable can take over.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          # Guaranteed, so that its size does not change the weight of the Burstable pods. It would
          # take long to start under a lower limit, so the agent shrinks it to 10m afterwards.
          resources:
            requests: {cpu: 200m, memory: 32Mi}
            limits: {cpu: 200m, memory: 32Mi}
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
