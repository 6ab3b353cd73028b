# One Application for each folder in teams/, into the namespace of that name.
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: lakewarden-teams, namespace: argocd}
spec:
  goTemplate: true
  goTemplateOptions: [missingkey=error]
  generators:
    - git:
        repoURL: https://git.example.com/platform/lakewarden.git
        revision: main
        directories: [{path: gitops/kustomize/teams/*}]
  template:
    metadata: {name: "lakewarden-{{ .path.basename }}"}
    spec:
      project: default
      source:
        repoURL: https://git.example.com/platform/lakewarden.git
        targetRevision: main
        path: "{{ .path.path }}"
      destination: {server: "https://kubernetes.default.svc", namespace: "{{ .path.basename }}"}
      syncPolicy:
        automated: {prune: true, selfHeal: true}
        syncOptions: [ServerSideApply=true]
        # The first sync may come before the CRDs.
        retry: {limit: 10, backoff: {duration: 10s, factor: 2, maxDuration: 3m}}
