apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lake, generation: 1}
spec:
  rest: {uri: 'https://catalog.example.com'}
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'False', reason: SecretNotFound, message: There is no Secret keys.}
  - {type: Reconciling, status: 'False', reason: SecretNotFound, message: ''}
  - {type: Stalled, status: 'True', reason: SecretNotFound, message: There is no Secret keys.}
