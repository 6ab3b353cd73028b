{{- $monitor := (.Values.metrics).serviceMonitor }}
{{- if ($monitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "lakewarden.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lakewarden.labelsWith" (list . $monitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lakewarden.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ $monitor.interval | default "30s" }}
      # A metric's `namespace` is that of its resources, and must not give way to the operator's.
      honorLabels: true
{{- end }}
