"""A snapshot in Prometheus's text format."""

import itertools
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from stream_logit.features.rows import INTERCEPT
from stream_logit.monitoring.catalogue import Weight
from stream_logit.monitoring.estimates import Estimate, share
from stream_logit.monitoring.health import CHECKS, STATUSES
from stream_logit.monitoring.history import weight_key
from stream_logit.monitoring.kernels.scoring import EDGES, TENTHS
from stream_logit.monitoring.latency import BOUNDS
from stream_logit.monitoring.names import printable
from stream_logit.monitoring.shortlist import latest_alarmed
from stream_logit.monitoring.snapshot import Snapshot

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4

_PREFIX = "stream_logit_"
_NAMED_ALARMS = 20
_MOST_FEATURES, _MOST_WEIGHTS = 50, 300
_TENTHS = [f"{i / TENTHS:.1f}-{(i + 1) / TENTHS:.1f}" for i in range(TENTHS)]

Values = float | Mapping[str, float | None] | Mapping[tuple, float | None] | None
"""One value, or values by their label or labels. None leaves a series out."""


def render(snapshot: Snapshot) -> bytes:
    return generate_latest(_Collector(snapshot))


@dataclass(frozen=True)
class _Collector:
    snapshot: Snapshot

    def collect(self) -> Iterator[Metric]:
        for group in (
            _health,
            _flow,
            _latency,
            _recent_quality,
            _incumbent,
            _quality_sums,
            _model,
            _alarms,
        ):
            yield from (family for family in group(self.snapshot) if family.samples)


def _flow(snapshot: Snapshot) -> Iterator[Metric]:
    progress = snapshot.progress
    yield _gauge("ready", "1 while the service can do its work.", progress.problem is None)
    yield _counter("events", "Events scored.", progress.events)
    yield _counter("learned", "Events learned from.", progress.learned)
    yield _counter("rejected", "Records refused, by reason.", progress.rejected, "reason")
    by_field = {name: cause["count"] for name, cause in progress.rejected_fields.items()}
    yield _counter("rejected_by_field", "Records refused, by field at fault.", by_field, "field")
    odd_values = {name: odd["count"] for name, odd in progress.odd_values.items()}
    yield _counter("odd_values", "Values read as missing, by field.", odd_values, "field")
    yield _counter("deletes", "Change events that delete a row.", progress.deletes)
    yield _counter("skipped", "Records that left the topic unread.", progress.skipped)
    yield _gauge("lag_records", "Records not yet read.", progress.lag, "partition")
    yield _gauge("waiting_events", "Events that wait for a label.", progress.waiting)
    outcomes = progress.label_outcomes
    yield _counter("label_outcomes", "What became of late labels.", outcomes, "outcome")
    if progress.checkpointed_at is not None:
        # Read from the clock, so that it keeps growing if the loop is stuck.
        age = max(time.time() - progress.checkpointed_at, 0.0)
        yield _gauge("checkpoint_age_seconds", "Time since the last checkpoint.", age)


def _latency(snapshot: Snapshot) -> Iterator[Metric]:
    bounds = [*map(str, BOUNDS), "+Inf"]
    yield HistogramMetricFamily(
        _PREFIX + "batch_duration_seconds",
        "Time to process a batch.",
        buckets=list(zip(bounds, itertools.accumulate(snapshot.latency.counts), strict=True)),
        sum_value=snapshot.latency.seconds,
    )


def _health(snapshot: Snapshot) -> Iterator[Metric]:
    health = snapshot.health
    statuses = {str(status): status == health.status for status in STATUSES}
    yield _gauge("status", "1 for the status that the dashboard shows.", statuses, "status")
    since = {str(failure.check): failure.since for failure in health.failures}
    failing = {str(check): check in since for check in CHECKS}
    yield _gauge("check_failing", "1 while this check of health fails.", failing, "check")
    yield _gauge("check_failing_since_timestamp_seconds", "When it began to.", since, "check")


def _recent_quality(snapshot: Snapshot) -> Iterator[Metric]:
    recent = snapshot.recent
    for name, meaning, value in (
        ("window_labels", "Labelled events that the recent figures cover.", recent.events),
        ("window_positives", "The positive ones among them.", recent.positives),
        ("log_loss", "Recent log loss of the served scores.", recent.log_loss),
        ("baseline_log_loss", "Recent log loss of the base rate alone.", recent.baseline_log_loss),
        ("accuracy", "Recent share of correct predictions.", recent.accuracy),
        ("baseline_accuracy", "That of the commonest class alone.", recent.baseline_accuracy),
        ("average_precision", "Recent average precision.", recent.average_precision),
        ("positive_rate", "Recent share of positive labels.", recent.positive_rate),
        ("mean_score", "Mean score of the same events.", recent.mean_score),
    ):
        yield _gauge(name, meaning, value)
    yield from _estimate("gain", "Recent share of the base rate's log loss saved.", recent.gain)
    yield from _estimate("auc", "Recent area under the ROC curve.", recent.auc)
    thresholds = recent.thresholds
    for part in ("flagged", "precision", "recall"):
        shares = {_decimal(row.threshold): getattr(row, part) for row in thresholds}
        yield _gauge(part, f"Recent {part} share at a threshold.", shares, "threshold")
    for part in ("predicted", "observed"):
        means = map(share, recent[f"tenth_{part}"], recent["tenth_weight"], strict=True)
        rates = dict(zip(_TENTHS, means, strict=True))
        yield _gauge(f"calibration_{part}", f"Recent {part} rate, by probability.", rates, "bin")


def _incumbent(snapshot: Snapshot) -> Iterator[Metric]:
    if recent := snapshot.recent.incumbent:
        yield _gauge("incumbent_window_labels", "Recent labels that both scored.", recent.events)
        yield _gauge("incumbent_log_loss", "The incumbent's log loss on those.", recent.log_loss)
        yield _gauge("incumbent_our_log_loss", "Ours on those.", recent.our_log_loss)
        yield from _estimate("incumbent_difference", "Its loss less ours.", recent.difference)
        yield from _estimate("incumbent_auc", "The incumbent's AUC on those.", recent.auc)
        yield from _estimate("incumbent_our_auc", "Ours on those.", recent.our_auc)
        yield from _estimate("incumbent_auc_difference", "Ours less its.", recent.auc_difference)
    sums = snapshot.lifetime
    weight, _, loss = sums["incumbent_sums"]
    if weight:
        yield _counter("incumbent_evaluated", "Labels that both scored, by weight.", weight)
        yield _counter("incumbent_evaluated_loss", "Sum of the incumbent's log loss.", loss)
        yield _counter(
            "incumbent_evaluated_our_loss", "Sum of ours.", sums["loss_beside_incumbent"]
        )


def _quality_sums(snapshot: Snapshot) -> Iterator[Metric]:
    """Ratios of these counters' rates give quality over any period and any set of workers."""
    sums = snapshot.lifetime
    yield _counter("evaluated", "Labelled events evaluated, by sample weight.", sums["weight"])
    yield _counter("evaluated_loss", "Sum of their log loss.", sums["loss"])
    yield _counter("evaluated_baseline_loss", "Sum of the base rate's.", sums.baseline_loss_sum)
    yield _counter("evaluated_correct", "Those predicted correctly.", sums["correct"])
    for name, part, meaning in (
        ("evaluated", "weight", "Labelled events evaluated"),
        ("predicted", "predicted", "Sum of predicted probabilities"),
        ("observed", "observed", "Sum of outcomes"),
    ):
        tenths = dict(zip(_TENTHS, sums[f"tenth_{part}"], strict=True))
        yield _counter(f"bin_{name}", f"{meaning}, by probability.", tenths, "bin")
        used = sums["bin_weight"] > 0
        bins = dict(zip(map(_decimal, EDGES[used]), sums[f"bin_{part}"][used], strict=True))
        yield _counter(f"score_{name}", f"{meaning}, in bins that suit rare events.", bins, "from")


def _model(snapshot: Snapshot) -> Iterator[Metric]:
    yield _gauge("model_info", "The kind of learner.", {snapshot.model: 1}, "model")
    yield _gauge("features", "Features that have a weight.", snapshot.features)
    weights = _exported(snapshot)
    # A query can choose a weight by this key, and so need not quote its name.
    keys = {(w.feature, w.label, f"{weight_key(w):08x}"): 1 for w in weights}
    yield _gauge("weight_info", "Always 1.", keys, "feature", "class", "key")
    for part, meaning in (
        ("mean", "A weight, in its feature's own units."),
        ("std", "A weight's posterior standard deviation."),
        ("scale", "A typical change in the feature. Times a weight, it gives logits."),
        ("movement", "A weight's change since the reference."),
    ):
        values = {(w.feature, w.label): getattr(w, part) for w in weights}
        yield _gauge(f"weight_{part}", meaning, values, "feature", "class")
    yield _gauge("posterior_kl_nats", "KL divergence from the reference posterior.", snapshot.kl)
    yield _gauge("posterior_uncertainty", "Total uncertainty, in logits.", snapshot.uncertainty)
    age = snapshot.reference_age
    yield _gauge("reference_age_events", "Events learned since the reference.", age)
    yield _gauge("forgetting_rate", "Forgetting per event.", snapshot.forgetting_rate)


def _exported(snapshot: Snapshot) -> list[Weight]:
    """The intercept, the features that matter most, and those that were alarmed."""
    ranked = sorted(snapshot.weights, key=lambda weight: -weight.importance)
    classes = len({weight.label for weight in ranked})
    columns = [*dict.fromkeys(weight.column for weight in ranked if weight.kind != "intercept")]
    top = columns[: min(_MOST_FEATURES, _MOST_WEIGHTS // max(classes, 1))]
    chosen = {INTERCEPT, *top, *latest_alarmed(snapshot.alarms)}
    return [weight for weight in snapshot.weights if weight.column in chosen]


def _alarms(snapshot: Snapshot) -> Iterator[Metric]:
    counts = {str(kind): count for kind, count in snapshot.alarm_counts.items()}
    yield _counter("drift_alarms", "Drift alarms raised.", counts, "kind")
    # A counter by feature would be born at 1, and `increase` would miss that first alarm.
    times = {
        (alarm.kind, alarm.feature, alarm.label, alarm.direction): alarm.time
        for alarm in snapshot.alarms[-_NAMED_ALARMS:]
    }
    labels = ("kind", "feature", "class", "direction")
    yield _gauge("drift_alarm_timestamp_seconds", "When a recent alarm rang.", times, *labels)


def _estimate(name: str, meaning: str, estimate: Estimate | None) -> Iterator[Metric]:
    if estimate:
        yield _gauge(name, meaning, estimate.value)
        ends = {"low": estimate.low, "high": estimate.high}
        yield _gauge(f"{name}_interval", "The ends of its 95% confidence interval.", ends, "end")


def _decimal(score: float) -> str:
    """Without an exponent, so that labels sort as their numbers do."""
    return f"{score:f}".rstrip("0").removesuffix(".")


def _gauge(name: str, meaning: str, values: Values, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(_PREFIX + name, meaning, labels=labels), values)


def _counter(name: str, meaning: str, values: Values, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(_PREFIX + name, meaning, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    by_key = values if isinstance(values, Mapping) else {(): values}
    # Keyed by text, as names that print alike, such as 1 and "1", must not repeat a series.
    series = {_label_values(key): value for key, value in by_key.items() if value is not None}
    for label_values, value in series.items():
        family.add_metric(label_values, float(value))
    return family


def _label_values(key: str | tuple) -> tuple[str, ...]:
    parts = key if isinstance(key, tuple) else (key,)
    return tuple("" if part is None else printable(part) for part in parts)
