# One job is one model, whether one process learns it or a group of workers. No alert carries an
# instance label, so one change raises one alert and a replaced worker does not raise it again.
groups:
  - name: stream-logit-model
    rules:
      # Every worker shows an alarm with the same timestamp. max_over_time keeps the alert from
      # clearing and firing again while they restart.
      - alert: StreamLogitDrift
        expr: |
          time() - max by (job, kind, feature, class, direction) (
            max_over_time(stream_logit_drift_alarm_timestamp_seconds[15m])
          ) < 15 * 60
        labels: {severity: warning}
        annotations:
          summary: >-
            Drift{{ with $labels.feature }} in {{ . }}{{ end }}
            {{- with $labels.class }} for class {{ . }}{{ end }}:
            {{ $labels.kind }} went {{ $labels.direction }}.
          runbook: docs/alerts.md#streamlogitdrift

      # Sums weigh each worker by its share of the labels. Too few labels prove nothing.
      - alert: StreamLogitWorseThanBaseline
        expr: |
          sum by (job) (rate(stream_logit_evaluated_loss_total[15m]))
            / sum by (job) (rate(stream_logit_evaluated_baseline_loss_total[15m])) > 1.02
          and sum by (job) (increase(stream_logit_evaluated_total[15m])) >= 500
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Log loss is {{ printf "%.2f" $value }} times that of predicting the base rate.
          runbook: docs/alerts.md#streamlogitworsethanbaseline

  - name: stream-logit-service
    rules:
      # In a rebalance a partition may have two owners or none: max counts it once, and
      # last_over_time bridges the gap.
      - alert: StreamLogitLagging
        expr: |
          sum by (job) (max by (job, partition) (last_over_time(stream_logit_lag_records[2m])))
            > clamp_min(60 * sum by (job) (rate(stream_logit_events_total[5m])), 1000)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ humanize $value }} records are unread, over a minute of work."
          runbook: docs/alerts.md#streamlogitlagging

      # The wait is longer than the window, so that one burst of bad records raises nothing.
      - alert: StreamLogitRejecting
        expr: |
          sum by (job) (rate(stream_logit_rejected_total[5m])) / (
            sum by (job) (rate(stream_logit_rejected_total[5m]))
            + sum by (job) (rate(stream_logit_events_total[5m]))
          ) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ humanizePercentage $value }} of records are rejected."
          runbook: docs/alerts.md#streamlogitrejecting

      - alert: StreamLogitCheckpointStale
        expr: max by (job) (stream_logit_checkpoint_age_seconds) > 5 * 60
        labels: {severity: critical}
        annotations:
          summary: No checkpoint for {{ humanizeDuration $value }}.
          runbook: docs/alerts.md#streamlogitcheckpointstale

      # In a broker outage the lag stands still and checkpoints go on, so only this alert sees it.
      # It also covers a stalled partition, however few records are behind.
      # A stuck loop is not ready either, but it has the alert above.
      - alert: StreamLogitNotReady
        expr: |
          count by (job) (
            stream_logit_ready == 0 unless stream_logit_checkpoint_age_seconds > 5 * 60
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Workers that cannot do their work: {{ $value }}."
          runbook: docs/alerts.md#streamlogitnotready

      # Nothing can tell which jobs ought to exist. Add an absent() for each further model.
      - alert: StreamLogitDown
        expr: |
          max by (job) (up{job=~"stream-logit.*"}) == 0
          or absent(up{job="stream-logit"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker answers Prometheus.
          runbook: docs/alerts.md#streamlogitdown

      - alert: StreamLogitWorkerDown
        expr: |
          count by (job) (up{job=~"stream-logit.*"} == 0)
          and max by (job) (up{job=~"stream-logit.*"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Workers that do not answer Prometheus: {{ $value }}."
          runbook: docs/alerts.md#streamlogitworkerdown
