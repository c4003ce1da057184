"""Quality as plain values, for the closing summary, `inspect` and the dashboard."""

from stream_logit.monitoring.estimates import Estimate
from stream_logit.monitoring.quality import Incumbent, Quality
from stream_logit.persistence.archive import State


def summarize_quality(lifetime: Quality, recent: Quality) -> State:
    return figures(lifetime) | {"recent": figures(recent)}


def figures(quality: Quality) -> State:
    return {
        "evaluated": quality.events,
        "positives": quality.positives,
        "log_loss": quality.log_loss,
        "baseline_log_loss": quality.baseline_log_loss,
        **_with_interval("gain", quality.gain),
        **_with_interval("auc", quality.auc),
        "average_precision": quality.average_precision,
        "chance_precision": quality.chance_precision,
        "positive_rate": quality.positive_rate,
        "mean_score": quality.mean_score,
        "accuracy": quality.accuracy,
        "baseline_accuracy": quality.baseline_accuracy,
        "incumbent": _incumbent(quality.incumbent),
        "thresholds": [threshold._asdict() for threshold in quality.thresholds],
        "calibration": [
            bin._asdict() | _with_interval("observed", bin.observed) for bin in quality.calibration
        ],
    }


def _incumbent(incumbent: Incumbent | None) -> State | None:
    return incumbent and {
        "evaluated": incumbent.events,
        "log_loss": incumbent.log_loss,
        "our_log_loss": incumbent.our_log_loss,
        **_with_interval("difference", incumbent.difference),
        **_with_interval("gain", incumbent.gain),
        **_with_interval("auc", incumbent.auc),
        **_with_interval("our_auc", incumbent.our_auc),
        **_with_interval("auc_difference", incumbent.auc_difference),
    }


def _with_interval(name: str, estimate: Estimate | None) -> State:
    return {name: estimate and estimate.value, f"{name}_interval": estimate and [*estimate[1:]]}
