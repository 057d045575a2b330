{{- with $name := include "stowage.placeholderName" . -}}
{{- $labels := dict "app.kubernetes.io/name" "stowage-placeholder" "app.kubernetes.io/instance" $.Release.Name | toJson -}}
{{- $evictsItself := not (include "stowage.allocatablePolicyName" $) -}}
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
      {{- if $evictsItself }}
      # It watches the kubelet's process, and evicts itself if that ends while no agent runs.
      hostPID: true
      {{- end }}
      serviceAccountName: {{ $name }}
      automountServiceAccountToken: {{ $evictsItself }}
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
          args:
            - placeholder
            {{- if $evictsItself }}
            - --agent-health=http://127.0.0.1:{{ $.Values.port }}/healthz
            {{- end }}
          env:
            - {name: GOMAXPROCS, value: "1"}
            {{- if $evictsItself }}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            {{- with include "stowage.apiServerEnv" $ }}
            {{- . | nindent 12 }}
            {{- end }}
            {{- end }}
          # The scheduler counts it meanwhile, so that its successor or a lower allocatable can take over.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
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
          {{- if $evictsItself }}
          volumeMounts:
            - {name: size, mountPath: /etc/stowage, readOnly: true}
      volumes:
        - name: size
          downwardAPI:
            items:
              - path: millicpus
                resourceFieldRef: {containerName: placeholder, resource: requests.cpu, divisor: 1m}
          {{- end }}
{{- end }}
