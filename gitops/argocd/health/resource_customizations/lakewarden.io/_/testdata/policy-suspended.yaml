apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: nightly, generation: 1}
spec:
  tableSelector: {}
  tasks:
  - deleteOrphanFiles: {}
  suspend: true
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'True', reason: Suspended, message: No new run starts while spec.suspend is true.}
  - {type: Degraded, status: 'True', reason: RunsFailed, message: '1 of 2 Tables failed their last run: orders (ReadFailed).'}
  - {type: Reconciling, status: 'False', reason: Suspended, message: ''}
  - {type: Stalled, status: 'False', reason: Suspended, message: ''}
