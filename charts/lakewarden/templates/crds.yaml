{{- /* The CRDs are templates, because Helm never upgrades the files in a chart's crds/ folder. */ -}}
{{- if .Values.crds.enabled }}
{{- range $path, $_ := .Files.Glob "files/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "labels" (include "lakewarden.labels" $ | fromYaml) }}
{{- if $.Values.crds.keep }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
