# This example maintains one table in a REST catalog on S3 every night. To preview the policy, add `dryRun: true` to it.
apiVersion: v1
kind: Secret
metadata: {name: lake-credentials}
stringData:
  credential: client-id:client-secret # for a bearer token, use the key `token` instead
  s3.access-key-id: replace-me # omit both keys to use the pod's AWS identity
  s3.secret-access-key: replace-me
---
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lake}
spec:
  rest: {uri: "https://catalog.example.com", warehouse: prod}
  properties: {s3.region: eu-west-1}
  propertiesFrom: [{secretRef: {name: lake-credentials}}]
  allowedLocations: ["s3://lake/"]
---
apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: orders, labels: {tier: gold}}
spec:
  catalogRef: {name: lake}
  identifier: sales.orders
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: nightly}
spec:
  tableSelector: {matchLabels: {tier: gold}}
  schedule: "0 3 * * *"
  timeZone: Europe/Warsaw
  jitter: 30m
  tasks:
    - expireSnapshots: {olderThan: 7d, retainLast: 10}
    - deleteOrphanFiles: {olderThan: 7d}
