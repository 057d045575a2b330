{{/* The name of every object. */}}
{{- define "stowage.fullname" -}}
{{- ternary .Release.Name (printf "%s-stowage" .Release.Name) (contains "stowage" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "stowage.serviceAccountName" -}}
{{ include "stowage.fullname" . }}
{{- end }}

{{/* The name of the objects that release the nodes before an uninstall. */}}
{{- define "stowage.releaseName" -}}
{{ include "stowage.fullname" . | trunc 55 | trimSuffix "-" }}-release
{{- end }}

{{- define "stowage.selectorLabels" -}}
app.kubernetes.io/name: stowage
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "stowage.labels" -}}
{{ include "stowage.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* With --reuse-values a release may lack this value. */}}
{{- define "stowage.podAccess" -}}
{{ .Values.podAccess | default "auto" }}
{{- end }}

{{/*
The node's folders that the agent uses, by volume name. A socket is mounted by
its folder, since a restart of its server replaces the file.
*/}}
{{- define "stowage.hostFolders" -}}
{{- $host := .Values.host -}}
{{- $seen := list -}}
{{- range $folder := list
  (dict "name" "cgroup" "path" "/sys/fs/cgroup" "type" "Directory")
  (dict "name" "run" "path" "/run/stowage")
  (dict "name" "state" "path" "/var/lib/stowage")
  (dict "name" "runtime" "path" (dir $host.runtimeSocket) "foreign" true)
  (dict "name" "nri" "path" (dir $host.nriSocket) "foreign" true)
  (dict "name" "dbus" "path" (dir $host.dbusSocket) "foreign" true)
  (dict "name" "plugins-registry" "path" (clean (print $host.kubeletRoot "/plugins_registry")) "foreign" true)
  (dict "name" "plugins" "path" (clean (print $host.kubeletRoot "/plugins")) "foreign" true)
}}
{{- if not (has $folder.path $seen) }}
{{- $seen = append $seen $folder.path }}
- {{ toJson $folder }}
{{- end }}
{{- end }}
{{- end }}

{{/* The variables that lead a pod to the API server past its Service, or nothing. */}}
{{- define "stowage.apiServerEnv" -}}
{{- if .Values.apiServer.host -}}
- name: KUBERNETES_SERVICE_HOST
  value: {{ .Values.apiServer.host | quote }}
- name: KUBERNETES_SERVICE_PORT
  value: {{ .Values.apiServer.port | quote }}
{{- end -}}
{{- end }}

{{- define "stowage.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{/* The name of the placeholder's objects, or nothing where there is none. With --reuse-values a release may lack the value. */}}
{{- define "stowage.placeholderName" -}}
{{- if and (dig "enabled" true (.Values.placeholder | default dict)) (semverCompare ">=1.33.0-0" .Capabilities.KubeVersion.Version) -}}
{{ include "stowage.fullname" . | trunc 51 | trimSuffix "-" }}-placeholder
{{- end -}}
{{- end }}

{{/* The name of the allocatable policy, or nothing where there is none. */}}
{{- define "stowage.allocatablePolicyName" -}}
{{- if and (include "stowage.placeholderName" .) (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version) -}}
{{ include "stowage.fullname" . }}-allocatable
{{- end -}}
{{- end }}
