{{- $pod := include "stowage.agentPod" . -}}
{{- $hash := adler32sum (sha256sum $pod) | atoi -}}
{{- $address := printf "127.%d.%d.%d" (mod $hash 251) (mod $hash 253) (add1 (mod $hash 254)) -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "stowage.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "stowage.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "stowage.selectorLabels" . | nindent 6 }}
  updateStrategy:
    type: {{ .Values.updateStrategy.type }}
    {{- if eq .Values.updateStrategy.type "RollingUpdate" }}
    rollingUpdate:
      {{- toYaml .Values.updateStrategy.rollingUpdate | nindent 6 }}
    {{- end }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  template:
    {{- replace "STOWAGE_REVISION_ADDRESS" $address $pod | nindent 4 }}
