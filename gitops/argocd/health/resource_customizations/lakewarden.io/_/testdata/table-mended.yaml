apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: orders, generation: 2}
spec:
  catalogRef: {name: lake}
  identifier: sales.orders
status:
  observedGeneration: 1
  conditions:
  - {type: Ready, status: 'False', reason: CatalogNotFound, message: There is no Catalog lake in this namespace. Apply it.}
  - {type: Reconciling, status: 'False', reason: CatalogNotFound, message: ''}
  - {type: Stalled, status: 'True', reason: CatalogNotFound, message: There is no Catalog lake in this namespace. Apply it.}
