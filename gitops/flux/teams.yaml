# One Kustomization for each team, so that one team's broken Catalog fails no other's.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: lakewarden-sales, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: lakewarden}
  path: gitops/kustomize/teams/sales
  prune: true
  wait: true
  timeout: 5m
  interval: 1h
  # The first try may come before the CRDs, or before a Secret that another controller makes.
  retryInterval: 1m
