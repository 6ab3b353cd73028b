apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: orders, generation: 1}
spec:
  catalogRef: {name: lake}
  identifier: sales.orders
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'True', reason: Surveyed, message: The table's metadata can be read.}
  - {type: Committed, status: Unknown, reason: CommitStateUnknown, message: A commit may have landed.}
  - {type: Reconciling, status: 'False', reason: Surveyed, message: ''}
  - {type: Stalled, status: 'False', reason: Surveyed, message: ''}
