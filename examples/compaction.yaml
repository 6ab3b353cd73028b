# This example compacts one table every hour, and has a run that sorts one month of it in four pods. To see what either
# would rewrite, add `dryRun: true` to its spec.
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
metadata: {name: events, labels: {writer: streaming}}
spec: {catalogRef: {name: lake}, identifier: web.events}
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: hourly}
spec:
  tableSelector: {matchLabels: {writer: streaming}}
  schedule: "15 * * * *"
  resources:
    requests: {cpu: "2", memory: 512Mi}
    limits: {memory: 512Mi}
  tasks:
    - rewriteDataFiles:
        targetFileSize: 256Mi
        partitionIdleFor: 1h # leaves alone the partitions that are still being written
        maxBytes: 20Gi # spreads a backlog over several rounds
    - rewriteManifests: {}
    # The replaced files are deleted when the last snapshot that references them expires.
    - expireSnapshots: {olderThan: 3d}
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenanceRun
metadata: {name: sort-january}
spec:
  tableRef: {name: events}
  timeout: 6h
  # Each pod gets these. A sort that does not fit in memory spills uncompressed rows to ephemeral storage.
  resources:
    requests: {cpu: "4", memory: 2Gi, ephemeral-storage: 100Gi}
    limits: {memory: 2Gi}
  tasks:
    - rewriteDataFiles:
        where: "ts >= '2026-01-01' AND ts < '2026-02-01'" # the table is partitioned by day(ts)
        sortBy: [user_id, ts DESC]
        rewriteAll: true # also rewrites the files that already have a good size
        shards: 4
