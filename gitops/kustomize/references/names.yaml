nameReference:
  - kind: Secret
    fieldSpecs:
      - {group: lakewarden.io, kind: Catalog, path: spec/propertiesFrom/secretRef/name}
      - {group: lakewarden.io, kind: Catalog, path: spec/worker/env/valueFrom/secretKeyRef/name}
      - {group: lakewarden.io, kind: Catalog, path: spec/worker/volumes/secret/secretName}
  - kind: ConfigMap
    fieldSpecs:
      - {group: lakewarden.io, kind: Catalog, path: spec/caBundleRef/name}
      - {group: lakewarden.io, kind: Catalog, path: spec/worker/env/valueFrom/configMapKeyRef/name}
      - {group: lakewarden.io, kind: Catalog, path: spec/worker/volumes/configMap/name}
  - kind: PersistentVolumeClaim
    fieldSpecs:
      - {group: lakewarden.io, kind: Catalog, path: spec/worker/volumes/persistentVolumeClaim/claimName}
  - kind: ServiceAccount
    fieldSpecs:
      - {group: lakewarden.io, kind: Catalog, path: spec/worker/serviceAccountName}
  - group: lakewarden.io
    kind: Catalog
    fieldSpecs:
      - {group: lakewarden.io, kind: Table, path: spec/catalogRef/name}
      - {group: lakewarden.io, path: spec/tasks/copyTable/targetCatalogRef/name}
  - group: lakewarden.io
    kind: Table
    fieldSpecs:
      - {group: lakewarden.io, kind: MaintenanceRun, path: spec/tableRef/name}
