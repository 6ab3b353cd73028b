{{- $dashboard := .Values.metrics.dashboard }}
{{- if $dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "lakewarden.fullname" . }}-dashboard
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{- include "lakewarden.labelsWith" (list . $dashboard.labels) | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data: {{- (.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
