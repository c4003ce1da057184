"""Everything that metrics and the dashboard show, as one value that any thread may read."""

from dataclasses import dataclass

from stream_logit.arrays import Floats
from stream_logit.monitoring.alarm import Alarm, Kind
from stream_logit.monitoring.catalogue import Weight
from stream_logit.monitoring.gaps import Gap
from stream_logit.monitoring.health import Health
from stream_logit.monitoring.history import History, Point, bands
from stream_logit.monitoring.input_statistics import InputTable
from stream_logit.monitoring.latency import Latency
from stream_logit.monitoring.names import valid
from stream_logit.monitoring.progress import Progress
from stream_logit.monitoring.quality import Quality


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
    """A capped number: the intercept, and features that matter, are common or were alarmed."""
    inputs: InputTable
    reference_weights: Floats | None
    kl: float | None
    uncertainty: float | None
    reference_age: int | None
    """Events learned since the reference."""
    forgetting_rate: float | None

    alarms: tuple[Alarm, ...]
    """The latest, oldest first."""
    news: tuple[Alarm, ...]
    """Those of them that are still recent."""
    alarm_counts: dict[Kind, int]
    gaps: tuple[Gap, ...]
    history: History

    def alarmed_columns(self) -> dict[Alarm, int]:
        """For alarms whose feature still has its column, which an amendment or a term may take."""
        names = {weight.column: (weight.feature, weight.field) for weight in self.weights}
        return {a: a.column for a in self.alarms if valid(a.feature) in names.get(a.column, ())}

    def as_point(self) -> Point:
        """What the history keeps of this moment."""
        gain, incumbent = self.recent.gain, self.recent.incumbent
        return Point(
            time=self.time,
            events=self.events,
            events_per_second=self.events_per_second,
            lag=sum(self.progress.lag.values()) if self.progress.lag else None,
            gain=gain.value if gain else None,
            gain_margin=gain.high - gain.value if gain else None,
            incumbent_gain=incumbent.gain.value if incumbent and incumbent.gain else None,
            kl=self.kl,
            bands=bands(self.weights),
        )
