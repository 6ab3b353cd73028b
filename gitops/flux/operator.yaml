# The operator and its CRDs, from your copy of this repository.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: lakewarden, namespace: flux-system}
spec:
  url: https://git.example.com/platform/lakewarden.git
  ref: {branch: main}
  interval: 5m
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: lakewarden, namespace: flux-system}
spec:
  releaseName: lakewarden
  targetNamespace: lakewarden
  interval: 1h
  install: {createNamespace: true}
  chart:
    spec:
      chart: charts/lakewarden
      sourceRef: {kind: GitRepository, name: lakewarden}
      reconcileStrategy: Revision
  values:
    image: {repository: registry.example.com/lakewarden}
    replicaCount: 2
