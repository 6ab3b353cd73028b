# What every team gets. The workers use their ServiceAccount's cloud role, so no secret is in Git.
apiVersion: v1
kind: ServiceAccount
metadata: {name: lake}
---
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lake}
spec:
  glue: {region: eu-west-1}
  worker: {serviceAccountName: lake}
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: nightly}
spec:
  tableSelector: {matchLabels: {maintenance: nightly}}
  schedule: "0 3 * * *"
  jitter: 1h
  tasks:
    - expireSnapshots: {olderThan: 7d, retainLast: 10}
    - deleteOrphanFiles: {olderThan: 7d, trash: {keepFor: 7d}}
