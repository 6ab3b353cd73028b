apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lake, generation: 1}
spec:
  rest: {uri: 'https://catalog.example.com'}
status: {observedGeneration: -1}
