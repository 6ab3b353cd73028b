{{- if and .Values.rbac.create (not .Values.watchNamespace) }}
{{- $roles := `
view:
  description: Reads Lakewarden's resources.
  aggregateTo: [view]
maintain:
  description: >-
    Changes Tables, policies and runs, and so can delete whatever the namespace's Catalogs can. It cannot change a Catalog.
  changes: [tables, maintenancepolicies, maintenanceruns]
edit:
  description: >-
    Changes all of Lakewarden's resources. Creating a Catalog is as powerful as creating a Pod: its workers may use any
    Secret, volume and ServiceAccount of the namespace.
  changes: [catalogs, tables, maintenancepolicies, maintenanceruns]
  aggregateTo: [edit, admin]
` }}
{{- range $name, $role := fromYaml $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "lakewarden.fullname" $ }}-{{ $name }}
  labels: {{- include "lakewarden.labels" $ | nindent 4 }}
    {{- if $.Values.rbac.aggregate }}
    {{- range $role.aggregateTo }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
    {{- end }}
  annotations:
    kubernetes.io/description: {{ $role.description | quote }}
rules:
  - apiGroups: [lakewarden.io]
    resources: [catalogs, tables, maintenancepolicies, clustermaintenancepolicies, maintenanceruns, tableclaimsets]
    verbs: [get, list, watch]
  {{- with $role.changes }}
  - apiGroups: [lakewarden.io]
    resources: {{ toJson . }}
    verbs: [create, update, patch, delete, deletecollection]
  {{- end }}
{{- end }}
{{- end }}
