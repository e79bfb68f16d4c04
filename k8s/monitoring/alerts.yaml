# Every selector must hold the job matcher, which the chart narrows to the release.
groups:
  - name: manycap
    rules:
      - alert: ManycapDown
        # Only a bare selector gives absent() its labels, so `up == 1` would lose them.
        expr: absent(manycap_model_info{job="manycap"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No instance of manycap answers Prometheus.
          description: Read the instances' logs. If they are serving, check what blocks the scrape.

      - alert: ManycapInstanceDown
        expr: up{job="manycap"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          description: If it cannot start, the last line of its log gives the cause.

      - alert: ManycapRestarting
        expr: changes(manycap_process_start_time_seconds{job="manycap"}[30m]) >= 3
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} restarted {{ $value }} times in 30 minutes."
          description: Check whether it ran out of memory or failed its liveness probe.

      - alert: ManycapFailingRequests
        expr: |
          sum by (namespace, job) (rate(manycap_requests_total{job="manycap", status=~"5.."}[5m]))
            / sum by (namespace, job) (rate(manycap_requests_total{job="manycap"}[5m])) > 0.02
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get a 5xx."
          description: A 504 is a missed deadline, so add replicas. For any other, read the logs.

      - alert: ManycapRefusingRequests
        expr: |
          sum by (namespace, job) (rate(manycap_requests_total{job="manycap", status="429"}[5m]))
            / sum by (namespace, job) (rate(manycap_requests_total{job="manycap"}[5m])) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests get a 429."
          description: The queue is full. Add replicas, or have clients send fewer photos at once.

      - alert: ManycapSlowQueue
        expr: |
          histogram_quantile(0.95, sum by (namespace, job, le) (
            rate(manycap_stage_duration_seconds_bucket{job="manycap", stage="queue"}[5m])
          )) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One request in twenty waits over a second for a worker.
          description: The service is at capacity. Add replicas or cores.
