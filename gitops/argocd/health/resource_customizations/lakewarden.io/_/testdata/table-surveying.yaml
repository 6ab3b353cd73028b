apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: orders, generation: 1}
spec:
  catalogRef: {name: lake}
  identifier: sales.orders
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: Unknown, reason: SurveyPending, message: Waiting for the Catalog's next survey.}
  - {type: Reconciling, status: 'True', reason: SurveyPending, message: Waiting for the Catalog's next survey.}
  - {type: Stalled, status: 'False', reason: SurveyPending, message: ''}
