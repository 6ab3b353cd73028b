apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lake, generation: 1}
spec:
  rest: {uri: 'https://catalog.example.com'}
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'True', reason: Surveyed, message: 'The catalog is reachable, and 2 of its 2 declared Tables can be read.'}
  - {type: Reconciling, status: 'False', reason: Surveyed, message: ''}
  - {type: Stalled, status: 'False', reason: Surveyed, message: ''}
