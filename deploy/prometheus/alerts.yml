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

  # The service decides each of these checks, so that its page, its metrics and the alerts agree.
  - name: stream-logit-health
    rules:
      - alert: StreamLogitWorseThanBaseline
        expr: max by (job) (stream_logit_check_failing{check="loss"}) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Log loss is clearly higher than that of predicting the base rate.
          runbook: docs/alerts.md#streamlogitworsethanbaseline

      # It includes a model that is worse at times, until the alert above takes over.
      - alert: StreamLogitNoGain
        expr: |
          max by (job) (stream_logit_check_failing{check=~"gain|loss"}) == 1
          unless max by (job) (min_over_time(stream_logit_check_failing{check="loss"}[15m])) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The model does not clearly beat the base rate.
          runbook: docs/alerts.md#streamlogitnogain

      # One idle worker may just have no partition. One that is not ready has an alert of its own.
      - alert: StreamLogitNoEvents
        expr: |
          min by (job) (stream_logit_check_failing{check="events"}) == 1
          unless max by (job) (stream_logit_check_failing{check="ready"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No events are arriving.
          runbook: docs/alerts.md#streamlogitnoevents

      # Here and below, max_over_time bridges the gaps between bursts.
      - alert: StreamLogitNoLabels
        expr: max by (job) (max_over_time(stream_logit_check_failing{check="labels"}[2m])) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Labels have stopped, are scarce, or are all alike.
          runbook: docs/alerts.md#streamlogitnolabels

      - alert: StreamLogitRejecting
        expr: max by (job) (max_over_time(stream_logit_check_failing{check="rejects"}[2m])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of records are rejected.
          runbook: docs/alerts.md#streamlogitrejecting

      - alert: StreamLogitMisreading
        expr: |
          max by (job, check) (
            max_over_time(stream_logit_check_failing{check=~"fields|odd_values"}[2m])
          ) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Events are not read as was meant: the check of {{ $labels.check }} fails."
          runbook: docs/alerts.md#streamlogitmisreading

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
