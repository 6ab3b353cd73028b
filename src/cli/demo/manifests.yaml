apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lake}
spec:
  filesystem: {warehouse: WAREHOUSE}
---
apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: orders, labels: {tier: gold}}
spec:
  catalogRef: {name: lake}
  identifier: sales.orders
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: nightly}
spec:
  tableSelector: {matchLabels: {tier: gold}}
  schedule: "0 3 * * *"
  tasks:
    - deleteOrphanFiles: {olderThan: 3d, exclude: ["*.md"]}
