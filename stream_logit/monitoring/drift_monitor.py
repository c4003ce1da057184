"""Drift alarms for a learner that is used as a library."""

from typing import Any, Self

from river import base

from stream_logit.features.frames import Events
from stream_logit.models.labels import required
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Label
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.backlog import Backlog
from stream_logit.monitoring.kernels.statistics import BLOCK
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.posterior_drift import ReferenceMode
from stream_logit.persistence.archive import State


class DriftMonitor(base.Wrapper[Learner], base.Classifier):
    """Wraps a learner, and says which weight or input changed, which way and how far.

    It watches the events that it learns from. Predicting changes nothing.

    Parameters
    ----------
    model
        Any of the four learners, new or already trained.
    reference
        What `kl_divergence` and `movement` compare with. "rolling" is the model a while ago.
        "pinned" is the model as given, or after its first 1,000 events if it is new.

    Examples
    --------
    >>> import numpy as np
    >>> from stream_logit import BayesianLogisticRegression
    >>> random = np.random.default_rng(0)
    >>> model = DriftMonitor(BayesianLogisticRegression())
    >>> for event in range(4000):
    ...     price, rating = random.normal(size=2)
    ...     logit = rating - (price if event < 3000 else -price)
    ...     model.learn_one({"price": price, "rating": rating}, random.logistic() < logit)
    >>> [(alarm.feature, alarm.direction) for alarm in model.alarms]
    [('price', 'up')]
    """

    def __init__(self, model: Learner, reference: ReferenceMode = "rolling") -> None:
        if not isinstance(model, Learner):
            raise TypeError(
                f"DriftMonitor wraps a stream_logit learner, not a {type(model).__name__}; "
                "in a pipeline, wrap the last step"
            )
        self.model = model
        self.reference = reference
        self._start()

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0, **kwargs: Any) -> None:
        self._backlog.learn(x, y, w, **kwargs)
        block_ends = (self._monitor.events + len(self._backlog.events)) % BLOCK == 0
        self.drift_detected = block_ends and self._catch_up()

    def learn_many(self, X: Events, y: Any, w: Any = None, **kwargs: Any) -> None:
        """The same as `learn_one` on each row. `drift_detected` then covers the whole batch."""
        self._catch_up()
        scores = self.model.score_and_learn(X, required(y), w, strict=True, **kwargs)
        self.drift_detected = bool(self._monitor.observe(scores, arrived=scores.targets >= 0))

    def fit(self, X: Events, y: Any, *arguments: Any, **options: Any) -> Self:
        """Fit the model afresh to history, and start watching it from there."""
        self.model.fit(X, y, *arguments, **options)  # type: ignore[attr-defined]
        self._start()
        return self

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        return self.model.predict_proba_one(x, **kwargs)

    def predict_proba_many(self, X: Events, **kwargs: Any) -> Any:
        return self.model.predict_proba_many(X, **kwargs)

    def predict_many(self, X: Events, **kwargs: Any) -> Any:
        return self.model.predict_many(X, **kwargs)

    @property
    def alarms(self) -> list[Alarm]:
        """The latest hundred, oldest first."""
        return list(self._monitor.alarms)

    @property
    def kl_divergence(self) -> float | None:
        """KL(posterior ‖ reference) in nats. None for SGD, or before there is a reference."""
        return self._monitor.posterior_drift.kl()

    @property
    def uncertainty(self) -> float | None:
        """The root of the summed posterior variances, in logits. None for SGD."""
        return self._monitor.posterior_drift.uncertainty()

    @property
    def movement(self) -> dict[Any, float] | dict[Label, dict[Any, float]] | None:
        """Each weight's change since the reference, shaped like the model's `weights`."""
        table = self.model.weight_table()
        moved = self._monitor.posterior_drift.movement(table)
        return None if moved is None else self.model.by_name(table.names[1:], moved[1:])

    def pin_reference(self) -> None:
        """Compare with the model as it is now, from here on."""
        self._monitor.posterior_drift.pin()

    @property
    def _wrapped_model(self) -> Learner:
        return self.model

    @classmethod
    def _unit_test_params(cls) -> Any:
        from stream_logit.models.bayesian import BayesianLogisticRegression

        yield {"model": BayesianLogisticRegression()}

    def _start(self) -> None:
        self._monitor = Monitor(self.model, self.reference)
        self._backlog = Backlog(self.model)
        self.drift_detected = False

    def _catch_up(self) -> bool:
        """Test the backlog, and tell whether that raised an alarm."""
        return bool(self._backlog.events and self._monitor.observe(self._backlog.drain()))

    def __getstate__(self) -> State:
        self._catch_up()
        return vars(self) | {"_monitor": self._monitor.to_state()}

    def __setstate__(self, state: State) -> None:
        vars(self).update(state, _monitor=Monitor.from_state(state["model"], state["_monitor"]))
