# This example discovers the tables of a catalog in Apache Polaris, and maintains them every night. It starts as a dry run.
#
# The principal needs a catalog role with NAMESPACE_LIST, TABLE_LIST and TABLE_WRITE_DATA. CATALOG_MANAGE_CONTENT includes
# all three. The Catalog has no storage keys, so Polaris vends them for each table.
apiVersion: v1
kind: Secret
metadata: {name: polaris-credentials}
stringData:
  credential: client-id:client-secret # the credentials of the principal
---
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: polaris}
spec:
  rest:
    uri: https://polaris.example.com/api/catalog
    warehouse: prod # the name of the catalog in Polaris
  properties:
    scope: PRINCIPAL_ROLE:ALL # Polaris rejects the default scope
    header.Polaris-Realm: POLARIS # needed if the server requires the header, or for any realm but the default
    s3.region: eu-west-1
  propertiesFrom: [{secretRef: {name: polaris-credentials}}]
  discovery:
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
