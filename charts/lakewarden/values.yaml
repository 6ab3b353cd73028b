# The image of the operator and of its workers.
image:
  repository: lakewarden
  # The default is the chart's appVersion.
  tag: ""
  # When set, it is used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
# Workers use these too, and look them up in their own namespaces.
imagePullSecrets: []

# When set, the operator watches only this namespace, and gets a Role there instead of a ClusterRole.
watchNamespace: ""

crds:
  # Install and upgrade the CRDs. Only one release in a cluster can own them.
  enabled: true
  # Keep them, and so every resource of these kinds, on uninstall.
  keep: true

rbac:
  create: true
serviceAccount:
  create: true
  # The default is the release's full name.
  name: ""
  annotations: {}

# One replica leads; the others stand by.
replicaCount: 1
# A filter such as "warn,lakewarden=debug".
logLevel: warn,lakewarden=info
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 512Mi}

worker:
  # Used where neither the run nor its Catalog gives any.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}

# These apply to the operator's pods. A Catalog's spec.worker shapes the workers'.
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
fullnameOverride: ""
