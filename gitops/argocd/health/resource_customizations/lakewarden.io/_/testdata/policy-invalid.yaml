apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: nightly, generation: 1}
spec:
  tableSelector: {}
  tasks:
  - deleteOrphanFiles: {}
  schedule: 61 * * * *
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'False', reason: InvalidSpec, message: spec.schedule cannot be read.}
  - {type: Reconciling, status: 'False', reason: InvalidSpec, message: ''}
  - {type: Stalled, status: 'True', reason: InvalidSpec, message: spec.schedule cannot be read.}
