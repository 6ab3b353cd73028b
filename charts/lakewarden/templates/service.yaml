apiVersion: v1
kind: Service
metadata:
  name: {{ include "lakewarden.fullname" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lakewarden.labels" . | nindent 4 }}
spec:
  # The Service is headless, so that each pod is scraped separately. Behind a single address, a standby could answer
  # instead of the leader.
  clusterIP: None
  selector: {{- include "lakewarden.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
