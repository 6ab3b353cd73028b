# This example discovers the tables under `sales`, except for the temporary ones, and maintains them every night.
apiVersion: v1
kind: Secret
metadata: {name: lake-credentials}
stringData:
  credential: client-id:client-secret
---
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lake}
spec:
  rest: {uri: "https://catalog.example.com", warehouse: prod}
  propertiesFrom: [{secretRef: {name: lake-credentials}}]
  discovery:
    include: ["sales.*"]
    exclude: ["*.tmp_*"]
    labels: {maintenance: nightly}
---
# This Table replaces the discovered Table for sales.ledger. It lacks the label, so the policy does not select it.
apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: ledger}
spec:
  catalogRef: {name: lake}
  identifier: sales.ledger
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
