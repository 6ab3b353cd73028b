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
  - {type: Degraded, status: 'False', reason: NoFailedRuns, message: No selected Table failed its last run.}
  - {type: Reconciling, status: 'False', reason: Active, message: ''}
  - {type: Stalled, status: 'False', reason: Active, message: ''}
