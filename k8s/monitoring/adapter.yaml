# Values for the prometheus-adapter chart. They serve the metric that the queue-time HPA reads:
# each pod's mean wait for a worker. An idle pod reports 0, not 0/0.
rules:
  custom:
    - seriesQuery: manycap_stage_duration_seconds_count{stage="queue",namespace!="",pod!=""}
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name:
        matches: ^manycap_stage_duration_seconds_count$
        as: manycap_queue_seconds
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(manycap_stage_duration_seconds_sum{stage="queue",<<.LabelMatchers>>}[1m]))
        / clamp_min(sum by (<<.GroupBy>>) (rate(manycap_stage_duration_seconds_count{stage="queue",<<.LabelMatchers>>}[1m])), 1e-9)
