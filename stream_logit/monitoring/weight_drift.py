"""Which weight moved, which way and how far."""

import math

import numpy as np

from stream_logit.arrays import Floats, Record
from stream_logit.features.names import Name
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.learner import Learner
from stream_logit.models.reference import ReferenceLearner, needs_reference
from stream_logit.models.scores import Scores
from stream_logit.monitoring.alarm import Alarm
from stream_logit.monitoring.capacity import WATCHED_CLASSES, grown, room_for, watched_outputs
from stream_logit.monitoring.kernels import residuals, sizing
from stream_logit.persistence.archive import State
from stream_logit.persistence.records import by_name

_QUIET = 512
"""Labelled events for the baselines to form, at the start and after each change."""
_AFTERMATH, _AFTERMATH_INFORMATION, _MAX_AFTERMATH = 3000, 150.0, 50_000
"""The labels, and their sum of p(1 - p), for which a changed input explains the model's errors."""
_MIN_WAIT, _MAX_WAIT = 128, 8192
_CLEAR_LEAD = 4.0
_RECOVERY = 600.0
"""The sum of p(1 - p) in which a model catches up with a change."""
_DECISIVE_INFORMATION = 60.0
"""The sum of p(1 - p) in which a weight that moved by 1 all but surely shows itself."""


class WeightDrift:
    """Runs the residual tests, and when one passes its threshold finds what is to blame.

    One change raises many tests: those of correlated features, of other classes, and of the
    intercept. So blame waits until one explanation leads clearly, or stops gaining.
    """

    def __init__(self, model: Learner) -> None:
        self._model = model
        self._tests = np.zeros((0, 0), residuals.TEST)
        self._offsets = np.zeros(WATCHED_CLASSES, residuals.OFFSET)
        self._clock = np.zeros(1, residuals.CLOCK)
        self._clock["quiet_until"] = _QUIET
        self._reference = ReferenceLearner(model) if needs_reference(model) else None
        self._peak = 0.0
        self._last_finding: list = []
        self._repeats_until = 0
        self._disturbed: dict[str, int] = {}

    def make_room(self) -> None:
        slots = min(room_for(len(self._model.vocabulary)), residuals.SLOTS)
        self._tests = grown(self._tests, watched_outputs(self._model), slots)

    def probabilities(self, scores: Scores) -> Floats:
        """Those whose residuals are tested. Call this once for each batch."""
        return self._reference.probabilities(scores) if self._reference else scores.probabilities

    def scan(self, scores: Scores, probabilities: Floats, start: int, stop: int) -> int:
        """Test events in this range. Returns the place of a pause to `judge`, or -1."""
        first_class = 0 if self._model.multiclass else 1
        return residuals.scan_residuals(
            self._tests[: len(scores.classes)], self._offsets, self._clock, first_class,
            probabilities, scores.versions, scores.targets, scores.weights, *scores.rows,
            start, stop,
        )  # fmt: skip

    def judge(self, event: int, version: int) -> list[Alarm]:
        """The alarm for the change under suspicion, once its cause is clear."""
        clock = self._clock[0]
        evidence = self._tests["evidence"].max(axis=2)
        support = _support(evidence, self._tests["presence"] > residuals.DENSE)
        output, slot = map(int, np.unravel_index(support.argmax(), support.shape))
        outputs = np.flatnonzero(self._tests["past_count"][:, 0]).tolist()
        if len(outputs) == 2:  # Two classes mirror each other. Report True, 1 or "yes".
            output = max(outputs, key=lambda k: str(self._model.classes[k]))
        base_rate_moved = evidence[:, 0].max() > clock["threshold"]
        if not self._is_settled(support.max(axis=0), self._tests[output, slot], base_rate_moved):
            return []
        alarm = self._alarm(event, version, output, slot)
        if slot and evidence[output, 0] > max(evidence[output, slot], clock["threshold"]):
            alarm = alarm.along_with([], [self._alarm(event, version, output, 0)])
        is_repeat = self._note_finding([alarm.column, output, alarm.direction])
        self._restart()
        self._forget_old_disturbances()
        field = self._field(alarm.column)
        if is_repeat:
            return []
        if self._disturbed and (base_rate_moved or not slot or field in self._disturbed):
            return []
        if slot and not self._model.vocabulary.is_numeric(alarm.column):
            self.expect_errors_from([field], version)  # Its others move as the model adapts.
        return [alarm]

    def expect_errors_from(self, changed: list[Name], version: int) -> None:
        """The model is about to err on these fields, and on their partners in terms."""
        fields, model = {*map(str, changed)}, self._model
        terms = model.term_fields_at(version) if isinstance(model, BayesianLearner) else []
        partners = {str(name) for term in terms if fields & {*map(str, term)} for name in term}
        aftermath = min(max(self._events_for(_AFTERMATH_INFORMATION), _AFTERMATH), _MAX_AFTERMATH)
        for name in sorted(fields | partners):
            self._disturbed[name] = int(self._clock["events"][0] + aftermath)

    def to_state(self) -> State:
        return {
            "tests": self._tests.copy(),
            "offsets": self._offsets.copy(),
            "clock": self._clock.copy(),
            "reference": self._reference and self._reference.to_state(),
            "peak": self._peak,
            "last_finding": self._last_finding,
            "repeats_until": self._repeats_until,
            "disturbed": list(self._disturbed.items()),
        }

    def restore(self, state: State) -> None:
        self._tests = by_name(state["tests"], residuals.TEST)
        self._offsets = by_name(state["offsets"], residuals.OFFSET)
        self._clock = by_name(state["clock"], residuals.CLOCK)
        if self._reference:
            self._reference.restore(state["reference"])
        self._peak = state["peak"]
        self._last_finding, self._repeats_until = state["last_finding"], state["repeats_until"]
        self._disturbed = dict(state["disturbed"])

    def _is_settled(self, support: Floats, leader: Record, base_rate_moved: bool) -> bool:
        clock = self._clock[0]
        runner_up, best = np.sort(support)[-2:]
        self._peak = max(self._peak, float(best))
        waited = clock["events"] - clock["suspected_at"]
        if leader["heading"] and leader["followed"] < sizing.ENOUGH_EVENTS and waited < _MIN_WAIT:
            return False
        if base_rate_moved and waited < _MIN_WAIT:
            return False  # Time for an input's test to explain it.
        if waited >= self._patience() or best < self._peak - _CLEAR_LEAD:
            return True
        clear = best - runner_up >= _CLEAR_LEAD
        if leader["column"] == 0:
            # A feature with an offset moves the base rate first, and shows itself only later.
            return clear and _since_onset(leader) >= _DECISIVE_INFORMATION
        return clear or leader["evidence"].max() >= 2 * clock["threshold"]

    def _patience(self) -> float:
        """The most events to wait for a clear lead. Rare positives need more to tell as much."""
        return min(self._events_for(2 * _DECISIVE_INFORMATION), _MAX_WAIT)

    def _events_for(self, information: float) -> float:
        intercepts = self._tests[:, 0]
        per_event = intercepts["past_information"].max() / max(intercepts["past_count"].max(), 1)
        return information / max(per_event, 1e-5)

    def _alarm(self, event: int, version: int, output: int, slot: int) -> Alarm:
        test = self._tests[output, slot]
        size = sizing.size(test, max(version, self._clock["events"][0]))
        column = int(test["column"])
        return Alarm(
            event=event,
            kind="weight" if slot else "base_rate",
            feature=self._model.vocabulary.names([column])[0] if slot else None,
            shift=math.copysign(size, residuals.SHIFTS[test["evidence"].argmax()]),
            label=self._model.classes[output] if self._model.multiclass else None,
            column=column,
        )

    def _note_finding(self, finding: list) -> bool:
        """Tell whether it is the last one again, from a model that is still catching up with it."""
        now = int(self._clock["events"][0])
        is_repeat = finding == self._last_finding and now < self._repeats_until
        self._last_finding = finding
        self._repeats_until = now + int(self._events_for(2 * _RECOVERY))
        return is_repeat

    def _restart(self) -> None:
        """Take the model's errors from here on as the new normal, while it catches up."""
        self._clock["recovered_at"] = self._clock["events"] + self._events_for(_RECOVERY)
        for name in (
            "evidence",
            "heading",
            "is_sizing",
            "settled_column",
            *residuals.BASELINE.split(),
        ):
            self._tests[name] = 0
        self._clock["quiet_until"] = self._clock["events"] + _QUIET
        self._clock["suspected_at"] = 0
        self._peak = 0.0

    def _field(self, column: int) -> str:
        return str(self._model.vocabulary.event_keys([column])[0])

    def _forget_old_disturbances(self) -> None:
        now = self._clock["events"][0]
        self._disturbed = {field: end for field, end in self._disturbed.items() if end > now}


def _since_onset(test: Record) -> float:
    """The information behind the test's strongest evidence."""
    return test["information_since_onset"][test["evidence"].argmax()]


def _support(evidence: Floats, centred: np.ndarray) -> Floats:
    """How well "this weight alone moved" explains the residuals, by output and slot.

    A centred feature's weight can move the base rate too, so it shares the intercept's evidence,
    less a charge for that freedom: it wins with 8 nats of its own, or a few more if the base rate
    has moved far. Ties go to the intercept, the simpler explanation.
    """
    base_rate = evidence[:, :1]
    support = evidence + centred * np.maximum(0.975 * base_rate - 6.5, 0)
    support[:, :1] = base_rate + 1.5
    return support
