rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: Just over 1% of records, over all reasons, fires after 10 minutes
    interval: 1m
    input_series:
      - series: &events_a stream_logit_events_total{job="stream-logit", instance="a"}
        values: 0+989x30
      - series: &malformed_a stream_logit_rejected_total{job="stream-logit", instance="a", reason="malformed"}
        values: 0+6x30
      - series: stream_logit_rejected_total{job="stream-logit", instance="a", reason="bad_value"}
        values: 0+5x30
    alert_rule_test:
      - {alertname: StreamLogitRejecting, eval_time: 10m}
      - alertname: StreamLogitRejecting
        eval_time: 11m
        exp_alerts:
          - exp_labels: &labels {job: stream-logit, severity: warning}
            exp_annotations:
              summary: 1.1% of records are rejected.
              runbook: &runbook docs/alerts.md#streamlogitrejecting

  - name: Just under 1% of the group's records is tolerated, though one worker has them all
    interval: 1m
    input_series:
      - {series: *events_a, values: 0+91x30}
      - {series: *malformed_a, values: 0+9x30}
      - series: &events_b stream_logit_events_total{job="stream-logit", instance="b"}
        values: 0+900x30
    alert_rule_test:
      - {alertname: StreamLogitRejecting, eval_time: 30m}

  - name: One burst raises nothing
    interval: 1m
    input_series:
      - {series: *events_a, values: 0+1000x30}
      - {series: *malformed_a, values: 0x4 50000x25}
    alert_rule_test:
      - {alertname: StreamLogitRejecting, eval_time: 9m}
      - {alertname: StreamLogitRejecting, eval_time: 15m}

  - name: Two workers that reject every record raise one alert
    interval: 1m
    input_series:
      - {series: *events_a, values: 0x30}
      - {series: *events_b, values: 0x30}
      - {series: *malformed_a, values: 0+100x30}
      - series: stream_logit_rejected_total{job="stream-logit", instance="b", reason="malformed"}
        values: 0+100x30
    alert_rule_test:
      - {alertname: StreamLogitRejecting, eval_time: 10m}
      - alertname: StreamLogitRejecting
        eval_time: 11m
        exp_alerts:
          - exp_labels: *labels
            exp_annotations: {summary: 100% of records are rejected., runbook: *runbook}
