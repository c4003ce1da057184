"""Everything that metrics and the dashboard show, as one value that any thread may read."""

from dataclasses import dataclass
from typing import NamedTuple

from stream_logit.monitoring.alarm import Alarm, Kind
from stream_logit.monitoring.health import Health
from stream_logit.monitoring.history import Band, History, Point
from stream_logit.monitoring.latency import Latency
from stream_logit.monitoring.progress import Progress
from stream_logit.monitoring.quality import Quality

_CHARTED_WEIGHTS = 16


class Weight(NamedTuple):
    """One weight in the user's units. Its names are printable, but may hold markup."""

    feature: str
    label: str | None
    """The class, if the model is multinomial."""
    mean: float
    std: float | None
    scale: float
    """A typical change in the feature, so that `mean * scale` compares across features."""
    movement: float | None
    """The change in `mean` since the reference."""
    is_intercept: bool
    alarmed: bool
    """Whether a recent alarm named it."""


@dataclass(frozen=True)
class Snapshot:
    """A figure that is undefined, or that the model does not have, is None."""

    time: float
    model: str
    """The learner's class name."""
    classes: tuple[str, ...]
    features: int
    events: int
    """On the same count as `Alarm.event`."""
    progress: Progress
    health: Health
    events_per_second: float
    latency: Latency

    lifetime: Quality
    recent: Quality

    weights: tuple[Weight, ...]
    """A capped number: the intercept, then the features that matter most or were alarmed."""
    kl: float | None
    uncertainty: float | None
    reference_age: int | None
    """Events learned since the reference."""
    forgetting_rate: float | None

    alarms: tuple[Alarm, ...]
    """The latest, oldest first."""
    alarm_counts: dict[Kind, int]
    history: History

    def ranked_weights(self) -> list[Weight]:
        """Alarmed features first and intercepts last, each by the effect that it surely has."""

        def rank(w: Weight) -> tuple[bool, bool, float]:
            return not w.alarmed, w.is_intercept, -(abs(w.mean) - (w.std or 0.0)) * w.scale

        return sorted(self.weights, key=rank)

    def as_point(self) -> Point:
        """What the history keeps of this moment."""
        ranked = self.ranked_weights()
        return Point(
            time=self.time,
            events=self.events,
            events_per_second=self.events_per_second,
            lag=sum(self.progress.lag.values()) if self.progress.lag else None,
            log_loss=self.recent.log_loss,
            baseline_log_loss=self.recent.baseline_log_loss,
            kl=self.kl,
            uncertainty=self.uncertainty,
            weights=tuple(
                Band(w.feature, w.label, w.mean, w.std) for w in ranked[:_CHARTED_WEIGHTS]
            ),
        )
