{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "lakewarden.fullname" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lakewarden.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "lakewarden.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  # The probes need no rule, because a node can always connect to its own pods.
  ingress:
    - ports: [{protocol: TCP, port: 8080}]
      {{- with $policy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    # DNS is needed because some clusters give pods the API server's name instead of its address.
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    - ports:
        {{- range $policy.apiServerPorts }}
        - {protocol: TCP, port: {{ int . }}}
        {{- end }}
      {{- with $policy.apiServerTo }}
      to: {{ toJson . }}
      {{- end }}
{{- end }}
