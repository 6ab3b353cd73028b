# This example keeps a replica at a second site, which has its own catalog and keys, and updates it every 15 minutes.
apiVersion: v1
kind: Secret
metadata: {name: lake-credentials}
stringData: {token: replace-me, s3.access-key-id: replace-me, s3.secret-access-key: replace-me}
---
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lake}
spec:
  rest: {uri: "https://catalog.example.com"}
  properties: {s3.region: eu-west-1}
  propertiesFrom: [{secretRef: {name: lake-credentials}}]
---
apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: orders, labels: {tier: gold}}
spec: {catalogRef: {name: lake}, identifier: sales.orders}
---
apiVersion: v1
kind: Secret
metadata: {name: dr-credentials}
stringData: {jdbc.password: replace-me, s3.access-key-id: replace-me, s3.secret-access-key: replace-me}
---
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: dr}
spec:
  sql: {uri: "postgresql://lake@db.dr.example.com/catalog"}
  properties: {s3.endpoint: "https://minio.dr.example.com"}
  propertiesFrom: [{secretRef: {name: dr-credentials}}]
---
# This Table is optional. It shows the replica's own status, and you need it to run promoteReplica.
apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: orders-dr}
spec: {catalogRef: {name: dr}, identifier: sales.orders}
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: replicate}
spec:
  tableSelector: {matchLabels: {tier: gold}}
  schedule: "*/15 * * * *"
  tasks:
    - copyTable:
        prefixes: [{source: "s3://lake/", target: "s3://lake-dr/"}]
        targetCatalogRef: {name: dr}
        prune: true
