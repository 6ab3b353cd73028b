# This example compacts, vacuums and checkpoints a Delta table on S3 every week. A dry run also shows the protocol that row
# tracking would need.
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: delta}
spec:
  filesystem: {warehouse: "s3://lake/delta"}
  properties: {s3.region: eu-west-1}
  # rewriteDataFiles and enableRowTracking need this. Set it only if every writer of these tables commits with put-if-absent.
  conditionalWriters: true
---
apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: clicks, labels: {tier: silver}}
spec:
  catalogRef: {name: delta}
  identifier: web.clicks # s3://lake/delta/web/clicks
  format: Delta
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: weekly}
spec:
  tableSelector: {matchLabels: {tier: silver}}
  schedule: "0 4 * * 0"
  tasks:
    - rewriteDataFiles: {partitionIdleFor: 1h}
    - deleteOrphanFiles: {trash: {keepFor: 7d}}
    - checkpointLog: {}
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenanceRun
metadata: {name: clicks-row-ids-preview}
spec:
  tableRef: {name: clicks}
  dryRun: true
  tasks: [{enableRowTracking: {}}]
