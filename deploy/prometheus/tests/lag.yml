rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: A backlog fires 10 minutes after it passes a minute of work
    interval: 1m
    input_series:
      - series: &events_a stream_logit_events_total{job="stream-logit", instance="a"}
        values: 0+6000x40
      - series: &first_on_a stream_logit_lag_records{job="stream-logit", instance="a", partition="events/0"}
        values: 0x4 5900x14 6100x20
    alert_rule_test:
      - {alertname: StreamLogitLagging, eval_time: 29m}
      - alertname: StreamLogitLagging
        eval_time: 30m
        exp_alerts: &lagging
          - exp_labels: {job: stream-logit, severity: warning}
            exp_annotations:
              summary: 6.1k records are unread, over a minute of work.
              runbook: docs/alerts.md#streamlogitlagging

  - name: When nothing is read, the threshold is 1,000 records
    interval: 1m
    input_series:
      - {series: *events_a, values: 0x40}
      - {series: *first_on_a, values: 1000x19 6100x20}
    alert_rule_test:
      - {alertname: StreamLogitLagging, eval_time: 29m}
      - {alertname: StreamLogitLagging, eval_time: 30m, exp_alerts: *lagging}

  - name: Partitions add up, and one that is briefly without an owner does not restart the wait
    interval: 1m
    input_series:
      - {series: *events_a, values: 0+3000x40}
      - series: &events_b stream_logit_events_total{job="stream-logit", instance="b"}
        values: 0+3000x40
      - {series: *first_on_a, values: 0x9 3050x4 stale}
      - series: &first_on_b stream_logit_lag_records{job="stream-logit", instance="b", partition="events/0"}
        values: _x16 3050x20
      - series: stream_logit_lag_records{job="stream-logit", instance="b", partition="events/1"}
        values: 0x9 3050x30
    alert_rule_test:
      - {alertname: StreamLogitLagging, eval_time: 19m}
      - {alertname: StreamLogitLagging, eval_time: 20m, exp_alerts: *lagging}

  - name: A partition that two workers claim counts once, against the rate of both
    interval: 1m
    input_series:
      - {series: *events_a, values: 0+3000x40}
      - {series: *events_b, values: 0+3000x40}
      - {series: *first_on_a, values: 4000x40}
      - {series: *first_on_b, values: 4000x40}
    alert_rule_test:
      - {alertname: StreamLogitLagging, eval_time: 40m}
