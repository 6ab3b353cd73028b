{{- $rule := .Values.metrics.prometheusRule }}
{{- if $rule.enabled }}
{{- $name := include "lakewarden.fullname" . }}
{{- $job := $rule.job | default (printf "%s-metrics" $name) }}
{{- $leader := printf "lakewarden_leader{job=%q, namespace=%q}" $job .Release.Namespace }}
{{- $watched := ternary (printf "{namespace=%q}" .Values.watchNamespace) "" (ne .Values.watchNamespace "") }}
{{- $rules := list }}
{{- range $key, $alert := .Files.Get "alerts.yaml" | fromYaml }}
{{- $settings := get $rule.alerts $key }}
{{- if $settings.enabled }}
{{- $expr := printf "max by (namespace) (%s or 0 * absent(%s)) == 0" $leader $leader }}
{{- if $alert.metric }}
{{- /* `last_over_time` covers the gap during a change of leader, which would otherwise restart `for`. */}}
{{- $expr = printf "max by (%s) (last_over_time(%s%s[5m])) > %d" $alert.by $alert.metric $watched (int64 $settings.threshold) }}
{{- end }}
{{- $labels := merge (dict "severity" $settings.severity) ($settings.labels | default dict) }}
{{- $title := printf "Lakewarden%s" (title $key) }}
{{- $annotations := pick $alert "summary" "description" }}
{{- with $rule.runbookUrl }}
{{- $_ := set $annotations "runbook_url" (printf "%s#%s" . (lower $title)) }}
{{- else }}
{{- $_ := set $annotations "runbook" (printf "docs/operations/monitoring.md#%s" (lower $title)) }}
{{- end }}
{{- $rules = append $rules (dict "alert" $title "expr" $expr "for" $settings.for "labels" $labels "annotations" $annotations) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lakewarden.labelsWith" (list . $rule.labels) | nindent 4 }}
spec:
  groups:
    - name: lakewarden
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
