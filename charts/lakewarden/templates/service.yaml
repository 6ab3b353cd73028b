apiVersion: v1
kind: Service
metadata:
  name: {{ include "lakewarden.fullname" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lakewarden.labels" . | nindent 4 }}
spec:
  # Each pod is scraped by itself. Behind one address, a standby would answer in the leader's place.
  clusterIP: None
  selector: {{- include "lakewarden.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
