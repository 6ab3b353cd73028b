# A team that declares its tables, and only previews what would go.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: finance
resources: [../../base, tables.yaml]
patches:
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: lake
        annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/lakewarden-finance"}
  - patch: |
      apiVersion: lakewarden.io/v1alpha1
      kind: Catalog
      metadata: {name: lake}
      spec: {allowedLocations: ["s3://lake/finance/"]}
  - patch: |
      apiVersion: lakewarden.io/v1alpha1
      kind: MaintenancePolicy
      metadata: {name: nightly}
      spec: {dryRun: true}
