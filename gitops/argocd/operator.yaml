# The operator and its CRDs, from your copy of this repository.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: lakewarden, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/lakewarden.git
    targetRevision: main
    path: charts/lakewarden
    helm:
      valuesObject:
        image: {repository: registry.example.com/lakewarden}
        replicaCount: 2
  destination: {server: "https://kubernetes.default.svc", namespace: lakewarden}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
