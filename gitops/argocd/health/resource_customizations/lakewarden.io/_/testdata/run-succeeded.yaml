apiVersion: lakewarden.io/v1alpha1
kind: MaintenanceRun
metadata: {name: preview, generation: 1}
spec:
  tableRef: {name: orders}
  tasks:
  - expireSnapshots: {}
status:
  observedGeneration: 1
  conditions:
  - {type: Succeeded, status: 'True', reason: Completed, message: Expired 3 snapshots.}
  - {type: Committed, status: 'True', reason: CommitSucceeded, message: The commit landed.}
  - {type: Reconciling, status: 'False', reason: Completed, message: ''}
  - {type: Stalled, status: 'False', reason: Completed, message: ''}
