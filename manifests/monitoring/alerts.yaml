# Prometheus alert rules. For Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
groups:
  - name: muster
    rules:
      - alert: MusterNoLeader
        expr: sum(muster_leader) != 1 or absent(muster_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Nothing is scheduled"
          description: "Read the replicas' logs, and `kubectl -n muster get lease muster`."
      - alert: MusterEngineBehind
        expr: muster_engine_overdue_seconds > 10 and muster_leader == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Decisions are more than 10 seconds late"
          description: "The scheduler lacks CPU, or its writes are backed up."
      - alert: MusterConfigNotInForce
        expr: min(muster_config_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An edit of the ConfigMap was not taken"
          description: "`kubectl -n muster describe configmap muster` names the line."
      - alert: MusterLeaseErrors
        expr: rate(muster_lease_errors_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Lease requests keep failing"
          description: "Check the API server, and that Muster's FlowSchemas are installed."
      - alert: MusterWritesRefused
        expr: rate(muster_writes_total{outcome="refused",kind!="event"}[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The API server keeps refusing {{ $labels.kind }} writes"
          description: "The log gives each refusal. It is usually an admission policy, a ResourceQuota or RBAC."
      - alert: MusterWritesBackedUp
        expr: muster_pending_writes{lane="urgent"} > 500
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Bindings are backed up"
          description: "The API server is slower than pods arrive."
      - alert: MusterWatchErrors
        expr: rate(muster_watch_errors_total[5m]) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The watch on {{ $labels.resource }} keeps failing"
          description: "Look for a proxy that cuts long requests, or a missing permission."
      - alert: MusterUndecodableObjects
        expr: increase(muster_undecodable_objects_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "Some {{ $labels.resource }} could not be read"
          description: "The log names the object and the field."
      - alert: MusterLongWait
        expr: muster_queue_longest_wait_seconds{leaf="true"} > 4 * 3600
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "Work in {{ $labels.queue }} has waited over 4 hours"
          description: "Run `muster apps --queue {{ $labels.queue }}`, then `muster explain`."
      - alert: MusterIdleWhileWorkWaits
        expr: |-
          (
            max by (resource) (muster_cluster_capacity)
            - max by (resource) (muster_cluster_foreign)
            - max by (resource) (muster_queue_used{queue="root"})
          ) / max by (resource) (muster_cluster_capacity) > 0.25
          and max by (resource) (muster_queue_pending{queue="root",resource=~"cpu|.+/.+"}) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "A quarter of the {{ $labels.resource }} has been idle for 2 hours while work waits for it"
          description: "`muster explain` on the first that `muster apps` lists says which limit, pause or hold is the cause."
      - alert: MusterSlowStarts
        expr: histogram_quantile(0.5, sum by (queue, le) (rate(muster_wait_seconds_bucket[6h]))) > 3600
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Half of what starts in {{ $labels.queue }} has waited over an hour"
          description: "`muster apps --ended --queue {{ $labels.queue }} -o csv` says what for."
      - alert: MusterManyPreemptions
        expr: sum by (queue) (increase(muster_preempted_pods_total[1h])) > 100
        labels: {severity: info}
        annotations:
          summary: "Over 100 pods of {{ $labels.queue }} were preempted in an hour"
          description: "It runs far beyond its guarantee. Raise that, or lower its max."
      - alert: MusterStoreErrors
        expr: increase(muster_store_errors_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "History and run times are being lost"
          description: "The log and the dashboard name the ConfigMap. Scheduling goes on."
      - alert: MusterPodsRejected
        expr: muster_waiting_pods{reason="Rejected"} > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "Some pods cannot run under this configuration"
          description: "Run `muster apps --state rejected`, then `muster explain`."
      - alert: MusterNodesExcluded
        expr: muster_excluded_nodes{scope="everyone"} > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "Nodes are excluded for everyone"
          description: "`muster nodes` gives the reasons. Repair or replace them."
      - alert: MusterExclusionCapReached
        expr: increase(muster_exclusions_over_cap_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "More nodes fail pods than may be excluded"
          description: "Look for a common cause, such as a node image or a zone."
      - alert: MusterCertificateExpires
        expr: muster_webhook_certificate_expiry_timestamp_seconds > 0 < time() + 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The webhook's certificate expires within a week"
          description: "The webhook's log says why it has not been renewed."
