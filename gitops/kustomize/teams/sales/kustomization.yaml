# A team whose tables are all discovered.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sales
resources: [../../base]
patches:
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: lake
        annotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/lakewarden-sales"}
  - patch: |
      apiVersion: lakewarden.io/v1alpha1
      kind: Catalog
      metadata: {name: lake}
      spec:
        allowedLocations: ["s3://lake/sales/"]
        discovery: {include: ["sales.*"], exclude: ["*.tmp_*"], labels: {maintenance: nightly}}
