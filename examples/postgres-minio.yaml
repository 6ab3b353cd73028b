# This example uses a SQL catalog (JDBC or PyIceberg) with MinIO. The policy selects tables by their identifiers, and
# the reports and the trash of all tables are stored under one stateLocation.
apiVersion: v1
kind: Secret
metadata: {name: warehouse-credentials}
stringData:
  jdbc.password: replace-me
  s3.access-key-id: replace-me
  s3.secret-access-key: replace-me
---
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: warehouse}
spec:
  sql: {uri: "postgresql://iceberg@postgres:5432/iceberg", catalogName: prod}
  properties: {s3.endpoint: "http://minio:9000", s3.path-style-access: "true"}
  propertiesFrom: [{secretRef: {name: warehouse-credentials}}]
  stateLocation: s3://warehouse/ops
  worker:
    resources: {requests: {cpu: "1", memory: 256Mi}, limits: {memory: 1Gi}}
---
apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: clicks}
spec:
  catalogRef: {name: warehouse}
  identifier: web.clicks
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: weekly}
spec:
  tables: {include: ["web.*"], exclude: ["web.tmp_*"]}
  schedule: "@weekly"
  maxConcurrentRuns: 2
  timeout: 30m
  tasks:
    - deleteOrphanFiles: {exclude: ["checkpoints/**"]}
