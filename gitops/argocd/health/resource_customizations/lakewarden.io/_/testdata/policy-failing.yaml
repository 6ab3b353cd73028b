apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: nightly, generation: 1}
spec:
  tableSelector: {}
  tasks:
  - deleteOrphanFiles: {}
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'True', reason: Active, message: 'The policy selects 2 Tables.'}
  - {type: Degraded, status: 'True', reason: RunsFailed, message: '1 of 2 Tables failed their last run: orders (ReadFailed).'}
  - {type: Reconciling, status: 'False', reason: Active, message: ''}
  - {type: Stalled, status: 'False', reason: Active, message: ''}
