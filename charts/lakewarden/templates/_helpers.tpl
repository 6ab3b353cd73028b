{{- define "lakewarden.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-lakewarden" .Release.Name) (contains "lakewarden" .Release.Name) -}}
{{- default $name .Values.fullnameOverride | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "lakewarden.selectorLabels" -}}
app.kubernetes.io/name: lakewarden
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "lakewarden.labels" -}}
{{ include "lakewarden.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end -}}

{{- /* Adds the user's labels to the standard ones. The argument is a list of the root context and those labels. */ -}}
{{- define "lakewarden.labelsWith" -}}
{{- merge (include "lakewarden.labels" (first .) | fromYaml) (last . | default dict) | toYaml -}}
{{- end -}}

{{- define "lakewarden.serviceAccount" -}}
{{- if .Values.serviceAccount.create -}}
{{- default (include "lakewarden.fullname" .) .Values.serviceAccount.name -}}
{{- else -}}
{{- required "serviceAccount.name is needed when serviceAccount.create is false" .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "lakewarden.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ default $.Chart.AppVersion .tag }}{{ end -}}
{{- end -}}
{{- end -}}
