rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: The very first alarm fires at once, names the feature, and clears after 15 minutes
    interval: 1m
    input_series:
      - series: &on_a stream_logit_drift_alarm_timestamp_seconds{job="stream-logit", instance="a", kind="weight", feature="amount", direction="down"}
        values: _x10 600x30
    alert_rule_test:
      - {alertname: StreamLogitDrift, eval_time: 9m}
      - alertname: StreamLogitDrift
        eval_time: 10m
        exp_alerts: &amount
          - exp_labels: {job: stream-logit, severity: warning, kind: weight, feature: amount, direction: down}
            exp_annotations:
              summary: "Drift in amount: weight went down."
              runbook: &runbook docs/alerts.md#streamlogitdrift
      - {alertname: StreamLogitDrift, eval_time: 24m, exp_alerts: *amount}
      - {alertname: StreamLogitDrift, eval_time: 25m}

  - name: Two workers raise one alert, and a replacement does not raise it again
    interval: 1m
    input_series:
      - {series: *on_a, values: _x10 600x30}
      - series: &on_b stream_logit_drift_alarm_timestamp_seconds{job="stream-logit", instance="b", kind="weight", feature="amount", direction="down"}
        values: _x11 600x15 stale
      - series: stream_logit_drift_alarm_timestamp_seconds{job="stream-logit", instance="c", kind="weight", feature="amount", direction="down"}
        values: _x28 600x12
    alert_rule_test:
      - {alertname: StreamLogitDrift, eval_time: 12m, exp_alerts: *amount}
      - {alertname: StreamLogitDrift, eval_time: 28m}

  - name: The alert holds while the only worker is replaced
    interval: 1m
    input_series:
      - {series: *on_a, values: _x10 600 600 stale}
      - {series: *on_b, values: _x20 600x20}
    alert_rule_test:
      - {alertname: StreamLogitDrift, eval_time: 19m, exp_alerts: *amount}
      - {alertname: StreamLogitDrift, eval_time: 20m, exp_alerts: *amount}
      - {alertname: StreamLogitDrift, eval_time: 25m}

  - name: A later change in the same feature fires again
    interval: 1m
    input_series:
      - {series: *on_a, values: 0x29 1800x5}
    alert_rule_test:
      - {alertname: StreamLogitDrift, eval_time: 29m}
      - {alertname: StreamLogitDrift, eval_time: 30m, exp_alerts: *amount}

  - name: A base rate has no feature, and may have a class
    interval: 1m
    input_series:
      - series: stream_logit_drift_alarm_timestamp_seconds{job="stream-logit", instance="a", kind="base_rate", class="spam", direction="up"}
        values: 0x5
    alert_rule_test:
      - alertname: StreamLogitDrift
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: stream-logit, severity: warning, kind: base_rate, class: spam, direction: up}
            exp_annotations:
              summary: "Drift for class spam: base_rate went up."
              runbook: *runbook
