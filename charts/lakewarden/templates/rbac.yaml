{{- define "lakewarden.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name | quote }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "lakewarden.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name | quote }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "lakewarden.serviceAccount" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{- if .Values.rbac.create }}
{{- $name := include "lakewarden.fullname" . }}
{{- $kind := ternary "Role" "ClusterRole" (ne .Values.watchNamespace "") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name | quote }}
  {{- with .Values.watchNamespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "lakewarden.labels" . | nindent 4 }}
  annotations:
    kubernetes.io/description: >-
      The operator turns each Catalog into pods that may use any Secret, volume and ServiceAccount of its namespace.
      Allow only users who may create Pods in a namespace to create Catalogs there.
rules:
  - apiGroups: [lakewarden.io]
    resources: [catalogs, tables, maintenancepolicies]
    verbs: [get, list, watch]
  {{- if not .Values.watchNamespace }}
  - apiGroups: [lakewarden.io]
    resources: [clustermaintenancepolicies]
    verbs: [get, list, watch]
  - apiGroups: [lakewarden.io]
    resources: [clustermaintenancepolicies/status]
    verbs: [update]
  # A cluster policy selects namespaces by their labels.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  {{- end }}
  # The operator creates and deletes the Tables that a Catalog discovers.
  - apiGroups: [lakewarden.io]
    resources: [tables]
    verbs: [create, patch, delete]
  - apiGroups: [lakewarden.io]
    resources: [maintenanceruns]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [lakewarden.io]
    resources: [catalogs/status, tables/status, maintenancepolicies/status, maintenanceruns/status]
    verbs: [update]
  - apiGroups: [lakewarden.io]
    resources: [tableclaimsets]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  # Each Job's work order is in a ConfigMap.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, delete]
  # A team pauses deletion in its namespace with this ConfigMap.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [lakewarden-pause]
    verbs: [list, watch]
  # A worker's summary is in its pod's status, and a survey's results are in its pod's log. The operator pauses a
  # worker by annotating its pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # When a quota prevents a pod from being created, only an Event reports it.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
{{ include "lakewarden.binding" (dict "root" . "kind" $kind "name" $name "namespace" .Values.watchNamespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-leader
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lakewarden.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name | quote }}]
    verbs: [get, patch, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [lakewarden-pause]
    verbs: [list, watch]
---
{{ include "lakewarden.binding" (dict "root" . "kind" "Role" "name" (printf "%s-leader" $name) "namespace" .Release.Namespace) }}
{{- end }}
