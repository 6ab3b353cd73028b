# This dry run shows which files would be deleted from a table on a local disk. Edit the warehouse and the identifier,
# and then run: lakewarden run -f examples/local-preview.yaml --report-dir reports
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: disk}
spec:
  filesystem: {warehouse: /data/warehouse}
---
apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: events}
spec:
  catalogRef: {name: disk}
  identifier: db.events
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenanceRun
metadata: {name: events-preview}
spec:
  tableRef: {name: events}
  dryRun: true
  tasks: [{deleteOrphanFiles: {}}]
