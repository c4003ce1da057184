rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: Loss 3% above the baseline fires 15 minutes after the 500th label
    interval: 1m
    input_series:
      - series: &labels_a stream_logit_evaluated_total{job="stream-logit", instance="a"}
        values: 0+1000x40
      - series: &baseline_a stream_logit_evaluated_baseline_loss_total{job="stream-logit", instance="a"}
        values: 0+500x40
      - series: &loss_a stream_logit_evaluated_loss_total{job="stream-logit", instance="a"}
        values: 0+515x40
    alert_rule_test:
      - {alertname: StreamLogitWorseThanBaseline, eval_time: 15m}
      - alertname: StreamLogitWorseThanBaseline
        eval_time: 16m
        exp_alerts: &worse
          - exp_labels: {job: stream-logit, severity: critical}
            exp_annotations:
              summary: Log loss is 1.03 times that of predicting the base rate.
              runbook: docs/alerts.md#streamlogitworsethanbaseline

  - name: Loss 1% above the baseline is tolerated
    interval: 1m
    input_series:
      - {series: *labels_a, values: 0+1000x40}
      - {series: *baseline_a, values: 0+500x40}
      - {series: *loss_a, values: 0+505x40}
    alert_rule_test:
      - {alertname: StreamLogitWorseThanBaseline, eval_time: 40m}

  - name: 450 labels in 15 minutes are too few to judge
    interval: 1m
    input_series:
      - {series: *labels_a, values: 0+30x40}
      - {series: *baseline_a, values: 0+15x40}
      - {series: *loss_a, values: 0+30x40}
    alert_rule_test:
      - {alertname: StreamLogitWorseThanBaseline, eval_time: 40m}

  - name: Two workers raise one alert, though neither has enough labels alone
    interval: 1m
    input_series:
      - {series: *labels_a, values: 0+20x40}
      - {series: *baseline_a, values: 0+10x40}
      - {series: *loss_a, values: 0+10.3x40}
      - series: &labels_b stream_logit_evaluated_total{job="stream-logit", instance="b"}
        values: 0+20x40
      - series: &baseline_b stream_logit_evaluated_baseline_loss_total{job="stream-logit", instance="b"}
        values: 0+10x40
      - series: &loss_b stream_logit_evaluated_loss_total{job="stream-logit", instance="b"}
        values: 0+10.3x40
    alert_rule_test:
      - {alertname: StreamLogitWorseThanBaseline, eval_time: 27m}
      - {alertname: StreamLogitWorseThanBaseline, eval_time: 28m, exp_alerts: *worse}

  - name: A worker with a small, unlucky share does not outweigh the rest
    interval: 1m
    input_series:
      - {series: *labels_a, values: 0+1000x40}
      - {series: *baseline_a, values: 0+500x40}
      - {series: *loss_a, values: 0+400x40}
      - {series: *labels_b, values: 0+100x40}
      - {series: *baseline_b, values: 0+50x40}
      - {series: *loss_b, values: 0+100x40}
    alert_rule_test:
      - {alertname: StreamLogitWorseThanBaseline, eval_time: 40m}
