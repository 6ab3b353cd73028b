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
  # Let the built-in roles view, edit and admin use our kinds. With watchNamespace, no ClusterRole is made.
  aggregate: true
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

# Runs over a cap wait as Queued. Surveys have a separate allowance of the same size.
limits:
  runningJobs: 20
  runningJobsPerNamespace: 5
  startsPerSecond: 5

metrics:
  # This and the next need the Prometheus operator's CRDs, and the labels that your Prometheus selects.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    # Where your team can read docs/monitoring.md. Each alert then links to its section.
    runbookUrl: ""
    # The operator's `job` label in Prometheus. The default is the ServiceMonitor's.
    job: ""
    # An alert fires once its metric has been above `threshold` for `for`. `labels` are for routing it.
    alerts:
      maintenanceStale: {enabled: true, threshold: 0, for: 15m, severity: warning, labels: {}}
      runsFailing: {enabled: true, threshold: 0, for: 30m, severity: warning, labels: {}}
      commitUnknown: {enabled: true, threshold: 0, for: 30m, severity: warning, labels: {}}
      # In seconds. Keep `for` above the time between two copies.
      replicaLagging: {enabled: true, threshold: 3600, for: 1h, severity: warning, labels: {}}
      noLeader: {enabled: true, for: 10m, severity: critical, labels: {}}
  # dashboards/lakewarden.json as a ConfigMap, for Grafana's sidecar.
  dashboard:
    enabled: false
    # The default is the release's.
    namespace: ""
    labels: {grafana_dashboard: "1"}
    annotations: {}

# Lets the operator's pods be scraped, and reach only DNS and the API server's ports.
networkPolicy:
  enabled: false
  # These two are lists of NetworkPolicy peers. An empty one allows any.
  metricsFrom: []
  apiServerTo: []
  apiServerPorts: [443, 6443, 8443]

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
