# This example discovers the tables of the Glue database `sales`, and maintains them every night. It starts as a dry run.
#
# The workers use the IAM role of the ServiceAccount `lake-maintenance`, through IRSA or EKS Pod Identity. The role needs
# the permissions that docs/reference/catalogs/glue.md and docs/reference/stores/s3.md list.
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: glue}
spec:
  glue: {region: eu-west-1}
  properties: {s3.region: eu-west-1} # the region of the bucket
  worker: {serviceAccountName: lake-maintenance}
  allowedLocations: ["s3://lake/"]
  discovery:
    include: ["sales.*"]
    labels: {maintenance: nightly}
---
apiVersion: lakewarden.io/v1alpha1
kind: MaintenancePolicy
metadata: {name: nightly}
spec:
  tableSelector: {matchLabels: {maintenance: nightly}}
  schedule: "0 3 * * *"
  dryRun: true # remove this line once the results look right
  tasks:
    - rewriteDataFiles: {}
    - expireSnapshots: {olderThan: 7d, retainLast: 10}
    - deleteOrphanFiles: {olderThan: 7d}
