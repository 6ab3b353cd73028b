# This example discovers the tables of a Lakekeeper warehouse, and maintains them every night. It starts as a dry run.
#
# The client needs the grant `modify` on the warehouse. Lakewarden does not support remote signing, so the warehouse's
# storage profile needs `sts-enabled: true`. Otherwise, add s3.access-key-id and s3.secret-access-key to the Secret.
apiVersion: v1
kind: Secret
metadata: {name: lakekeeper-credentials}
stringData:
  credential: client-id:client-secret # a client of your identity provider
---
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {name: lakekeeper}
spec:
  rest:
    uri: https://lakekeeper.example.com/catalog
    warehouse: prod # outside the default project, write <project id>/prod
  properties:
    # Lakekeeper issues no tokens, so these two describe your identity provider.
    oauth2-server-uri: https://keycloak.example.com/realms/iceberg/protocol/openid-connect/token
    scope: lakekeeper
    # With soft deletion, Lakekeeper can tell clients not to delete files. This line allows maintenance to delete them.
    s3.delete-enabled: "true"
  propertiesFrom: [{secretRef: {name: lakekeeper-credentials}}]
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
