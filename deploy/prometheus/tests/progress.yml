rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: A stuck loop raises the checkpoint alert after 5 minutes, and no other
    interval: 1m
    input_series:
      - series: &age_a stream_logit_checkpoint_age_seconds{job="stream-logit", instance="a"}
        values: 0+60x10
      - series: &ready_a stream_logit_ready{job="stream-logit", instance="a"}
        values: 1 0x9
    alert_rule_test:
      - {alertname: StreamLogitCheckpointStale, eval_time: 5m}
      - alertname: StreamLogitCheckpointStale
        eval_time: 6m
        exp_alerts: &stale
          - exp_labels: &labels {job: stream-logit, severity: critical}
            exp_annotations:
              summary: No checkpoint for 6m 0s.
              runbook: docs/alerts.md#streamlogitcheckpointstale
      - {alertname: StreamLogitNotReady, eval_time: 6m}

  - name: Two stuck workers raise one alert, which a sound one does not hide
    interval: 1m
    input_series:
      - {series: *age_a, values: 0+60x10}
      - series: &age_b stream_logit_checkpoint_age_seconds{job="stream-logit", instance="b"}
        values: 0+60x10
      - series: stream_logit_checkpoint_age_seconds{job="stream-logit", instance="c"}
        values: 3x10
    alert_rule_test:
      - {alertname: StreamLogitCheckpointStale, eval_time: 5m}
      - {alertname: StreamLogitCheckpointStale, eval_time: 6m, exp_alerts: *stale}

  - name: A broker outage raises one alert after 5 minutes, which clears when it ends
    interval: 1m
    input_series:
      - {series: *age_a, values: 3x20}
      - {series: *age_b, values: 3x20}
      - {series: *ready_a, values: 1x4 0x9 1x5}
      - series: stream_logit_ready{job="stream-logit", instance="b"}
        values: 1x4 0x9 1x5
    alert_rule_test:
      - {alertname: StreamLogitNotReady, eval_time: 9m}
      - alertname: StreamLogitNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: *labels
            exp_annotations:
              summary: "Workers that cannot do their work: 2."
              runbook: docs/alerts.md#streamlogitnotready
      - {alertname: StreamLogitNotReady, eval_time: 15m}
