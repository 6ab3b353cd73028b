apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lake, generation: 1}
spec:
  rest: {uri: 'https://catalog.example.com'}
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'False', reason: CatalogUnavailable, message: The catalog did not respond.}
  - {type: Reconciling, status: 'True', reason: CatalogUnavailable, message: The catalog did not respond.}
  - {type: Stalled, status: 'False', reason: CatalogUnavailable, message: ''}
