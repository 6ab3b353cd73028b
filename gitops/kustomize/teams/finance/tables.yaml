apiVersion: lakewarden.io/v1alpha1
kind: Table
metadata: {name: ledger, labels: {maintenance: nightly}}
spec: {catalogRef: {name: lake}, identifier: finance.ledger}
