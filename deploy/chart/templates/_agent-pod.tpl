{{- define "stowage.agentPod" -}}
{{- $folders := include "stowage.hostFolders" . | fromYamlArray -}}
{{- $annotations := deepCopy (.Values.podAnnotations | default dict) -}}
{{- if not .Values.liveReload -}}
{{- $_ := set $annotations "stowage.dev/config-checksum" (print (include "stowage.config" .) (include "stowage.overrides" .) | sha256sum) -}}
{{- end -}}
metadata:
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
    {{- with .Values.podLabels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "stowage.serviceAccountName" . }}
  priorityClassName: {{ .Values.priorityClassName | quote }}
  # The agent starts before the pod network, and reads the kubelet's settings from its process.
  hostNetwork: true
  hostPID: true
  enableServiceLinks: false
  # A replaced agent serves until its successor has its image and is ready, and then stops at once.
  terminationGracePeriodSeconds: 120
  {{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
  {{- with get $.Values $field }}
  {{ $field }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  containers:
    - name: stowage
      image: {{ include "stowage.image" . }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args:
        - run
        - --config=/etc/stowage/config.yaml
        - --config-dir=/etc/stowage
        - --listen=:{{ .Values.port }}
        - --runtime-socket={{ .Values.host.runtimeSocket }}
        - --nri-socket={{ .Values.host.nriSocket }}
        - --log-level={{ .Values.logLevel }}
        {{- if eq (toString .Values.pullGate.install) "auto" }}
        - --install-pull-gate=auto
        {{- else if .Values.pullGate.install }}
        - --install-pull-gate
        {{- end }}
        {{- if include "stowage.placeholderName" . }}
        - --placeholder
        {{- end }}
        {{- if include "stowage.allocatablePolicyName" . }}
        - --allocatable-policy
        {{- end }}
        {{- if .Values.profiling }}
        - --profiling
        {{- end }}
      env:
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: DBUS_SYSTEM_BUS_ADDRESS
          value: unix:path={{ .Values.host.dbusSocket }}
        {{- with include "stowage.apiServerEnv" . }}
        {{- . | nindent 8 }}
        {{- end }}
      ports:
        - name: metrics
          containerPort: {{ .Values.port }}
          # This binds nothing. Pods of two versions have two addresses, so that the scheduler lets them overlap.
          hostIP: STOWAGE_REVISION_ADDRESS
      readinessProbe:
        httpGet:
          path: /readyz
          port: metrics
        periodSeconds: 5
        timeoutSeconds: 5
      livenessProbe:
        httpGet:
          path: /healthz
          port: metrics
        # A successor opens its port only once the old agent has stopped, which may take its whole grace period.
        initialDelaySeconds: 20
        periodSeconds: 20
        timeoutSeconds: 10
        failureThreshold: 6
        terminationGracePeriodSeconds: 30
      resources:
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        privileged: true
        runAsUser: 0
        readOnlyRootFilesystem: true
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: config
          mountPath: /etc/stowage
          readOnly: true
        {{- range $folders }}
        - name: {{ .name }}
          mountPath: {{ .path }}
          {{- /* Without propagation the pod would keep other pods' unmounted volumes busy. */}}
          {{- if .foreign }}
          mountPropagation: HostToContainer
          readOnly: true
          {{- end }}
        {{- end }}
        {{- if .Values.images.pullSecret }}
        - name: pull-secret
          mountPath: /var/run/secrets/stowage.dev/pull
          readOnly: true
        {{- end }}
  volumes:
    - name: config
      configMap:
        name: {{ include "stowage.fullname" . }}
    {{- range $folders }}
    - name: {{ .name }}
      hostPath:
        path: {{ .path }}
        type: {{ .type | default "DirectoryOrCreate" }}
    {{- end }}
    {{- with .Values.images.pullSecret }}
    - name: pull-secret
      secret:
        secretName: {{ . | quote }}
        optional: true
    {{- end }}
{{- end }}
