# Makes the patch beside it, with `kustomize build . >argocd-cm-patch.yaml`. A test checks that it is current.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: argocd-cm
    options: {disableNameSuffixHash: true}
    # A ConfigMap's key cannot hold a wildcard.
    files:
      - resource.customizations.health.lakewarden.io_Catalog=resource_customizations/lakewarden.io/_/health.lua
      - resource.customizations.health.lakewarden.io_Table=resource_customizations/lakewarden.io/_/health.lua
      - resource.customizations.health.lakewarden.io_MaintenancePolicy=resource_customizations/lakewarden.io/_/health.lua
      - resource.customizations.health.lakewarden.io_ClusterMaintenancePolicy=resource_customizations/lakewarden.io/_/health.lua
      - resource.customizations.health.lakewarden.io_MaintenanceRun=resource_customizations/lakewarden.io/_/health.lua
