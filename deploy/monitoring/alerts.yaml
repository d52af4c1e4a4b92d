# Rules for Prometheus. For the Prometheus Operator, put `groups` under a PrometheusRule's `spec`.
# Other controllers export the shared names too, so those rules keep to jobs that have our own metrics.
groups:
  - name: watchkeeper
    rules:
      - alert: OperatorRunsFailing
        expr: |
          sum by (job, controller) (increase(controller_runtime_reconcile_errors_total[15m])) > 0
          and on (job) watchkeeper_runs_started_total
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Runs of {{ $labels.controller }} keep failing"
          description: Find the resources whose Ready is False, and ask `operator explain` about them.
      - alert: OperatorChangesWaitTooLong
        expr: |
          histogram_quantile(0.9, sum by (job, controller, le) (
            rate(watchkeeper_queue_wait_seconds_bucket{priority="change"}[10m]))) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Changes wait over a minute for {{ $labels.controller }}"
          description: Raise its CPU or its concurrency, or add replicas with --sharded.
      - alert: OperatorRunStuck
        expr: workqueue_longest_running_processor_seconds > 3600 and on (job) watchkeeper_runs_started_total
        labels: {severity: warning}
        annotations:
          summary: "A run of {{ $labels.controller }} has lasted over an hour"
          description: Its log names the task. Set `timeout` in watches.yaml to end such runs.
      - alert: OperatorLooping
        expr: sum by (job, controller) (rate(watchkeeper_runs_started_total{cause="child-changed"}[10m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Something keeps changing the children of {{ $labels.controller }}"
          description: "`operator explain` names the object, the field and who changed it."
      - alert: OperatorRolloutHalted
        expr: max by (job, controller) (watchkeeper_rollout_halted) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The rollout of {{ $labels.controller }} is halted"
          description: "`operator rollout status` names the cause. Resources that wait for their turn get no runs."
      - alert: OperatorHasNoLeader
        expr: max by (job, name) (leader_election_master_status) == 0 and on (job) ansible_operator_build_info
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica holds the Lease {{ $labels.name }}"
          description: Nothing is reconciled. The log says why the Lease can't be renewed.
      - alert: OperatorShardsUnserved
        expr: sum by (job, name) (watchkeeper_shard_slots) < 512
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Some of the slots of {{ $labels.name }} have no replica"
          description: Their resources are not reconciled, or a replica is not scraped.
      - alert: OperatorCannotReachApiServer
        expr: |
          sum by (job) (rate(rest_client_requests_total{code=~"<error>|5.."}[5m]))
            / sum by (job) (rate(rest_client_requests_total[5m])) > 0.2
          and on (job) ansible_operator_build_info
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A fifth of the API requests of {{ $labels.job }} fail"
          description: Check the API server and the network policy.
      - alert: OperatorApiServerUnreachable
        expr: watchkeeper_api_server_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from the API server at {{ $labels.host }}"
          description: Nothing is reconciled. The log gives the cause, and names the proxy if one is used.
