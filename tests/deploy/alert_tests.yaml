# promtool test rules tests/deploy/alert_tests.yaml
rule_files: [../../k8s/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one instance fails at minute 5, and the other at minute 20
    interval: 1m
    input_series:
      - {series: 'up{job="manycap", instance="a"}', values: 1x4 0x25}
      - {series: 'up{job="manycap", instance="b"}', values: 1x19 0x10}
      - {series: 'up{job="other", instance="c"}', values: 0x30}
      - {series: 'manycap_model_info{job="manycap", instance="a"}', values: 1x4 stale}
      - {series: 'manycap_model_info{job="manycap", instance="b"}', values: 1x19 stale}
    alert_rule_test:
      - {alertname: ManycapInstanceDown, eval_time: 9m}
      - alertname: ManycapInstanceDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: manycap, instance: a}
            exp_annotations:
              summary: a does not answer Prometheus.
              description: If it cannot start, the last line of its log gives the cause.
      - {alertname: ManycapDown, eval_time: 21m}
      - alertname: ManycapDown
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical, job: manycap}
            exp_annotations:
              summary: No instance of manycap answers Prometheus.
              description: Read the instances' logs. If they are serving, check what blocks the scrape.

  - name: an instance restarts every five minutes
    interval: 1m
    input_series:
      - series: manycap_process_start_time_seconds{job="manycap", instance="a"}
        values: 0x4 300x4 600x4 900x4
    alert_rule_test:
      - {alertname: ManycapRestarting, eval_time: 14m}
      - alertname: ManycapRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: manycap, instance: a}
            exp_annotations:
              summary: a restarted 3 times in 30 minutes.
              description: Check whether it ran out of memory or failed its liveness probe.

  - name: one service is overloaded, one gets bad requests, and one is idle
    interval: 1m
    input_series:
      - {series: 'manycap_requests_total{job="manycap", namespace="full", status="200"}', values: 0+70x20}
      - {series: 'manycap_requests_total{job="manycap", namespace="full", status="429"}', values: 0+20x20}
      - {series: 'manycap_requests_total{job="manycap", namespace="full", status="504"}', values: 0+10x20}
      - {series: 'manycap_requests_total{job="manycap", namespace="fine", status="200"}', values: 0+45x20}
      - {series: 'manycap_requests_total{job="manycap", namespace="fine", status="415"}', values: 0+50x20}
      - {series: 'manycap_requests_total{job="manycap", namespace="fine", status="429"}', values: 0+4x20}
      - {series: 'manycap_requests_total{job="manycap", namespace="fine", status="504"}', values: 0+1x20}
      - {series: 'manycap_requests_total{job="manycap", namespace="idle", status="504"}', values: 9x20}
    alert_rule_test:
      - {alertname: ManycapFailingRequests, eval_time: 9m}
      - alertname: ManycapFailingRequests
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: manycap, namespace: full}
            exp_annotations:
              summary: 10% of requests get a 5xx.
              description: A 504 is a missed deadline, so add replicas. For any other, read the logs.
      - {alertname: ManycapRefusingRequests, eval_time: 9m}
      - alertname: ManycapRefusingRequests
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: manycap, namespace: full}
            exp_annotations:
              summary: 20% of requests get a 429.
              description: The queue is full. Add replicas, or have clients send fewer photos at once.

  - name: one request in ten waits over a second in one service, and one in fifty in another
    interval: 1m
    input_series:
      - {series: 'manycap_stage_duration_seconds_bucket{job="manycap", namespace="full", stage="queue", le="1"}', values: 0+90x20}
      - {series: 'manycap_stage_duration_seconds_bucket{job="manycap", namespace="full", stage="queue", le="5"}', values: 0+100x20}
      - {series: 'manycap_stage_duration_seconds_bucket{job="manycap", namespace="full", stage="queue", le="+Inf"}', values: 0+100x20}
      - {series: 'manycap_stage_duration_seconds_bucket{job="manycap", namespace="fine", stage="queue", le="1"}', values: 0+98x20}
      - {series: 'manycap_stage_duration_seconds_bucket{job="manycap", namespace="fine", stage="queue", le="5"}', values: 0+100x20}
      - {series: 'manycap_stage_duration_seconds_bucket{job="manycap", namespace="fine", stage="queue", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: ManycapSlowQueue, eval_time: 9m}
      - alertname: ManycapSlowQueue
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: manycap, namespace: full}
            exp_annotations:
              summary: One request in twenty waits over a second for a worker.
              description: The service is at capacity. Add replicas or cores.
