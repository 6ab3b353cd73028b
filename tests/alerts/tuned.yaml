# These cases use the chart values TUNED from test_alerts.py, in an install that watches only the namespace `sales`.
rule_files: [rules.json]
tests:
  - interval: 1m
    input_series:
      - {series: 'lakewarden_replica_lag_seconds{namespace="sales"}', values: 0 5x30}
      - {series: 'lakewarden_replica_lag_seconds{namespace="hr"}', values: 5x30}
      - {series: 'lakewarden_policy_stale_tables{namespace="sales", policy="nightly"}', values: 3x30}
      - {series: 'lakewarden_leader{job="operators", namespace="lakewarden"}', values: 1x30}
    alert_rule_test:
      - {alertname: LakewardenReplicaLagging, eval_time: 0m}
      - alertname: LakewardenReplicaLagging
        eval_time: 1m
        exp_alerts:
          - exp_labels: {namespace: sales, severity: critical, team: data}
            exp_annotations:
              summary: A replica is behind its source.
              description: >-
                A replica of a Table in sales is 5s behind. List the replicas, with the worst first:
                kubectl lakewarden replicas -n sales
              runbook_url: https://wiki.example.com/lakewarden#lakewardenreplicalagging
      - {alertname: LakewardenMaintenanceStale, eval_time: 30m}
      - {alertname: LakewardenNoLeader, eval_time: 30m}
