{{- $monitor := .Values.metrics.serviceMonitor }}
{{- if $monitor.enabled }}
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
      interval: {{ $monitor.interval }}
      # A metric's `namespace` label names the namespace of its resources. Prometheus must not replace it with the
      # operator's namespace.
      honorLabels: true
{{- end }}
