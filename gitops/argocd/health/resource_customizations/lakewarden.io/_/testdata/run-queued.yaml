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
  - {type: Succeeded, status: Unknown, reason: Queued, message: 'Waiting for the run first, which is ahead on this Table.'}
  - {type: Reconciling, status: 'True', reason: Queued, message: 'Waiting for the run first, which is ahead on this Table.'}
  - {type: Stalled, status: 'False', reason: Queued, message: ''}
