# For `promtool test rules`.
rule_files: [../manifests/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'muster_cluster_capacity{resource="cpu"}', values: 100x300}
      - {series: 'muster_cluster_foreign{resource="cpu"}', values: 10x300}
      - {series: 'muster_queue_used{queue="root",resource="cpu"}', values: 80x149 20x150}
      - {series: 'muster_queue_pending{queue="root",resource="cpu"}', values: 50x300}
      - {series: 'muster_cluster_capacity{resource="nvidia.com/gpu"}', values: 8x300}
      - {series: 'muster_cluster_foreign{resource="nvidia.com/gpu"}', values: 0x300}
      - {series: 'muster_queue_used{queue="root",resource="nvidia.com/gpu"}', values: 0x300}
      - {series: 'muster_queue_pending{queue="root",resource="nvidia.com/gpu"}', values: 0x300}
    alert_rule_test:
      # The cluster is full, and nothing waits for the idle GPUs.
      - {eval_time: 140m, alertname: MusterIdleWhileWorkWaits, exp_alerts: []}
      - eval_time: 280m
        alertname: MusterIdleWhileWorkWaits
        exp_alerts:
          - exp_labels: {severity: warning, resource: cpu}
            exp_annotations:
              summary: "A quarter of the cpu has been idle for 2 hours while work waits for it"
              description: "`muster explain` on the first that `muster apps` lists says which limit, pause or hold is the cause."
