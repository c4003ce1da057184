"""Which weight moved, which way and how far."""

import numpy as np

from stream_logit.models.archive import State
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Floats, Scores
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.kernels import residuals
from stream_logit.monitoring.names import field_name
from stream_logit.monitoring.tables import grown, room_for, watched_outputs
from stream_logit.monitoring.witness import Witness, needs_witness

_QUIET = 512
"""Labelled events for the baselines to form, at the start and after each change."""
_AFTERMATH = 3000
"""Labelled events for which a change in an input may still explain the model's errors."""
_MIN_WAIT, _MAX_WAIT = 128, 512
_CLEAR_LEAD = 4.0


class WeightDrift:
    """Runs the residual tests, and when one passes its threshold finds what is to blame.

    One change raises many tests: those of correlated features, of other classes, and of the
    intercept. So blame waits until one explanation leads clearly, or stops gaining.
    """

    def __init__(self, model: Learner) -> None:
        self._model = model
        self._tests = np.zeros((0, 0), residuals.TEST)
        self._clock = np.zeros(1, residuals.CLOCK)
        self._clock["quiet_until"] = _QUIET
        self._witness = Witness(model) if needs_witness(model) else None
        self._peak = 0.0
        self._disturbed: dict[str, int] = {}

    def make_room(self) -> None:
        slots = min(room_for(len(self._model.vocabulary)), residuals.SLOTS)
        self._tests = grown(self._tests, watched_outputs(self._model), slots)

    def probabilities(self, scores: Scores) -> Floats:
        """Those whose residuals are tested. Call this once for each batch."""
        return self._witness.probabilities(scores) if self._witness else scores.probabilities

    def scan(self, scores: Scores, probabilities: Floats, start: int, stop: int) -> int:
        """Test events in this range. Returns the place of a pause to `judge`, or -1."""
        first_class = 0 if self._model._multiclass else 1
        return residuals.scan_residuals(
            self._tests[: len(scores.classes)], self._clock, first_class, probabilities,
            scores.targets, scores.weights, *scores.rows, start, stop,
        )  # fmt: skip

    def judge(self, event: int) -> list[Alarm]:
        """The alarm for the change under suspicion, once its cause is clear."""
        clock = self._clock[0]
        evidence = self._tests["evidence"].max(axis=2)
        support = _support(evidence, self._tests["presence"] > residuals.DENSE)
        output, slot = map(int, np.unravel_index(support.argmax(), support.shape))
        base_rate_moved = evidence[:, 0].max() > clock["threshold"]
        if not self._is_settled(support.max(axis=0), base_rate_moved):
            return []
        alarm = self._alarm(event, output, slot)
        self._restart()
        self._forget_old_disturbances()
        field = self._field(alarm.column)
        explained = self._disturbed and (base_rate_moved or not slot or field in self._disturbed)
        return [] if explained else [alarm]

    def expect_errors_from(self, column: int) -> None:
        """An input has changed, so the model is about to extrapolate."""
        self._disturbed[self._field(column)] = int(self._clock["events"][0]) + _AFTERMATH

    def to_state(self) -> State:
        return {
            "tests": self._tests.copy(),
            "clock": self._clock.copy(),
            "witness": self._witness and self._witness.to_state(),
            "peak": self._peak,
            "disturbed": list(self._disturbed.items()),
        }

    def restore(self, state: State) -> None:
        self._tests = state["tests"].astype(residuals.TEST)
        self._clock = state["clock"].astype(residuals.CLOCK)
        if self._witness:
            self._witness.restore(state["witness"])
        self._peak = state["peak"]
        self._disturbed = dict(state["disturbed"])

    def _is_settled(self, support: Floats, base_rate_moved: bool) -> bool:
        clock = self._clock[0]
        runner_up, best = np.sort(support)[-2:]
        self._peak = max(self._peak, float(best))
        waited = clock["events"] - clock["suspected_at"]
        if base_rate_moved and waited < _MIN_WAIT:
            return False  # Time for an input's test, or a feature's, to explain it.
        caution = 2 if best == support[0] else 1
        return bool(
            best - runner_up >= caution * _CLEAR_LEAD
            or best >= (1 + caution) * clock["threshold"]
            or best < self._peak - _CLEAR_LEAD
            or waited >= _MAX_WAIT
        )

    def _alarm(self, event: int, output: int, slot: int) -> Alarm:
        test = self._tests[output, slot]
        best = test["evidence"].argmax()
        tuned_to = residuals.SHIFTS[best]
        # Evidence is tuned_to * (score - tuned_to * information / 2); the shift is their ratio.
        information = max(test["information_since_onset"][best], 1.0)
        shift = tuned_to / 2 + test["evidence"][best] / (tuned_to * information)
        column = int(test["column"])
        return Alarm(
            event=event,
            kind="weight" if slot else "base_rate",
            feature=self._model.vocabulary.names[column] if slot else None,
            shift=float(shift),
            label=self._model.classes[output] if self._model._multiclass else None,
            column=column,
        )

    def _restart(self) -> None:
        """Take the model's errors from here on as the new normal, while it catches up."""
        for name in ("evidence", *residuals.BASELINE.split()):
            self._tests[name] = 0
        self._clock["quiet_until"] = self._clock["events"] + _QUIET
        self._clock["suspected_at"] = 0
        self._peak = 0.0

    def _field(self, column: int) -> str:
        return str(field_name(self._model.vocabulary, column))

    def _forget_old_disturbances(self) -> None:
        now = self._clock["events"][0]
        self._disturbed = {field: end for field, end in self._disturbed.items() if end > now}


def _support(evidence: Floats, centred: np.ndarray) -> Floats:
    """How well "this weight alone moved" explains the residuals, by output and slot.

    A centred feature's weight can move the base rate too, so it shares the intercept's evidence,
    less a charge for that freedom. Ties go to the intercept, the simpler explanation.
    """
    base_rate = evidence[:, :1]
    support = evidence + centred * np.maximum(base_rate * 5 / 6 - 6, 0)
    support[:, :1] = base_rate + 1.5
    return support
