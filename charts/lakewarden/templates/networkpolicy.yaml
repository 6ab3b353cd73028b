{{- $policy := .Values.networkPolicy }}
{{- if ($policy).enabled }}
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
  # The probes need no rule, since a pod's own node can always reach it.
  ingress:
    - ports: [{protocol: TCP, port: 8080}]
      {{- with $policy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    # Some clusters give pods the API server's name instead of its address.
    - ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: 53}]
    - ports:
        {{- range $policy.apiServerPorts | default (list 443 6443 8443) }}
        - {protocol: TCP, port: {{ int . }}}
        {{- end }}
      {{- with $policy.apiServerTo }}
      to: {{ toJson . }}
      {{- end }}
{{- end }}
