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
  - {type: Succeeded, status: 'False', reason: CommitStateUnknown, message: A commit may have landed.}
  - {type: Committed, status: Unknown, reason: CommitStateUnknown, message: A commit may have landed.}
  - {type: Reconciling, status: 'False', reason: CommitStateUnknown, message: ''}
  - {type: Stalled, status: 'True', reason: CommitStateUnknown, message: A commit may have landed.}
