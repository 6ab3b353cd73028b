apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lake, generation: 1}
spec:
  rest: {uri: 'https://catalog.example.com'}
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: Unknown, reason: SurveyPending, message: Waiting for a survey of this generation.}
  - {type: Reconciling, status: 'True', reason: SurveyPending, message: Waiting for a survey of this generation.}
  - {type: Stalled, status: 'False', reason: SurveyPending, message: ''}
