rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: A process that stops answering fires after 5 minutes, and holds when it is delisted
    interval: 1m
    input_series:
      - series: &a up{job="stream-logit", instance="a"}
        values: 1x4 0x6 stale
    alert_rule_test:
      - {alertname: StreamLogitDown, eval_time: 9m}
      - alertname: StreamLogitDown
        eval_time: 10m
        exp_alerts: &down
          - exp_labels: {job: stream-logit, severity: critical}
            exp_annotations:
              summary: No worker answers Prometheus.
              runbook: docs/alerts.md#streamlogitdown
      - {alertname: StreamLogitDown, eval_time: 12m, exp_alerts: *down}

  - name: A job without targets fires after 5 minutes, and other software is not our concern
    interval: 1m
    input_series:
      - series: up{job="node", instance="a"}
        values: 0x10
    alert_rule_test:
      - {alertname: StreamLogitDown, eval_time: 4m}
      - {alertname: StreamLogitDown, eval_time: 5m, exp_alerts: *down}

  - name: A whole group that is down raises one alert
    interval: 1m
    input_series:
      - {series: *a, values: 0x20}
      - series: &b up{job="stream-logit", instance="b"}
        values: 0x20
    alert_rule_test:
      - {alertname: StreamLogitDown, eval_time: 20m, exp_alerts: *down}
      - {alertname: StreamLogitWorkerDown, eval_time: 20m}

  - name: One worker that is down is only a warning, after 15 minutes
    interval: 1m
    input_series:
      - {series: *a, values: 1x20}
      - {series: *b, values: 1x4 0x15}
    alert_rule_test:
      - {alertname: StreamLogitWorkerDown, eval_time: 19m}
      - alertname: StreamLogitWorkerDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: stream-logit, severity: warning}
            exp_annotations:
              summary: "Workers that do not answer Prometheus: 1."
              runbook: docs/alerts.md#streamlogitworkerdown
      - {alertname: StreamLogitDown, eval_time: 20m}

  - name: A replaced worker raises nothing
    interval: 1m
    input_series:
      - {series: *a, values: 1x4 0 stale}
      - {series: *b, values: _x7 0 1x20}
    alert_rule_test:
      - {alertname: StreamLogitDown, eval_time: 10m}
      - {alertname: StreamLogitWorkerDown, eval_time: 25m}
