rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: Two workers that are worse than the base rate raise one alert, and no second
    interval: 1m
    input_series:
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="loss"}
        values: 0 1x70
      - series: stream_logit_check_failing{job="stream-logit", instance="b", check="loss"}
        values: 0 1x70
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="gain"}
        values: 0x71
    alert_rule_test:
      - {alertname: StreamLogitWorseThanBaseline, eval_time: 15m}
      - alertname: StreamLogitWorseThanBaseline
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: stream-logit, severity: critical}
            exp_annotations:
              summary: Log loss is clearly higher than that of predicting the base rate.
              runbook: docs/alerts.md#streamlogitworsethanbaseline
      - {alertname: StreamLogitNoGain, eval_time: 70m}

  - name: A model that is by turns no better and worse has no gain
    interval: 1m
    input_series:
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="loss"}
        values: 0 1x9 0x9 1x9 0x9 1x9 0x9 1x9
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="gain"}
        values: 0 0x9 1x9 0x9 1x9 0x9 1x9 0x9
    alert_rule_test:
      - {alertname: StreamLogitNoGain, eval_time: 60m}
      - alertname: StreamLogitNoGain
        eval_time: 61m
        exp_alerts:
          - exp_labels: {job: stream-logit, severity: warning}
            exp_annotations:
              summary: The model does not clearly beat the base rate.
              runbook: docs/alerts.md#streamlogitnogain
      - {alertname: StreamLogitWorseThanBaseline, eval_time: 61m}

  - name: Events have stopped once no worker gets any
    interval: 1m
    input_series:
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="events"}
        values: 1x40
      - series: stream_logit_check_failing{job="stream-logit", instance="b", check="events"}
        values: 0x19 1x20
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="ready"}
        values: 0x40
    alert_rule_test:
      - {alertname: StreamLogitNoEvents, eval_time: 29m}
      - alertname: StreamLogitNoEvents
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: stream-logit, severity: warning}
            exp_annotations:
              summary: No events are arriving.
              runbook: docs/alerts.md#streamlogitnoevents

  - name: An outage is not also a lack of events
    interval: 1m
    input_series:
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="events"}
        values: 1x30
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="ready"}
        values: 1x30
    alert_rule_test:
      - {alertname: StreamLogitNoEvents, eval_time: 30m}

  - name: Labels stop on one worker
    interval: 1m
    input_series:
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="labels"}
        values: 0 1x30
      - series: stream_logit_check_failing{job="stream-logit", instance="b", check="labels"}
        values: 0x31
    alert_rule_test:
      - {alertname: StreamLogitNoLabels, eval_time: 15m}
      - alertname: StreamLogitNoLabels
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: stream-logit, severity: warning}
            exp_annotations:
              summary: Labels have stopped, are scarce, or are all alike.
              runbook: docs/alerts.md#streamlogitnolabels

  - name: Rejects that keep coming in bursts raise an alert
    interval: 1m
    input_series:
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="rejects"}
        values: 0 1 0 1 0 1 0 1 0 1 0 1 0 1 0 1
    alert_rule_test:
      - {alertname: StreamLogitRejecting, eval_time: 10m}
      - alertname: StreamLogitRejecting
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: stream-logit, severity: warning}
            exp_annotations:
              summary: Over 1% of records are rejected.
              runbook: docs/alerts.md#streamlogitrejecting

  - name: One burst raises nothing
    interval: 1m
    input_series:
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="rejects"}
        values: 0 1x4 0x20
    alert_rule_test:
      - {alertname: StreamLogitRejecting, eval_time: 11m}
      - {alertname: StreamLogitRejecting, eval_time: 15m}

  - name: Odd values name their check
    interval: 1m
    input_series:
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="odd_values"}
        values: 0 1x20
      - series: stream_logit_check_failing{job="stream-logit", instance="a", check="fields"}
        values: 0x21
    alert_rule_test:
      - {alertname: StreamLogitMisreading, eval_time: 10m}
      - alertname: StreamLogitMisreading
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: stream-logit, severity: warning, check: odd_values}
            exp_annotations:
              summary: "Events are not read as was meant: the check of odd_values fails."
              runbook: docs/alerts.md#streamlogitmisreading
