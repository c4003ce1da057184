"""Changes in the events themselves: a mean, missing values, a lost field, new categories."""

import numpy as np
from numpy.typing import NDArray

from stream_logit.models.learner import Learner
from stream_logit.models.scores import Scores
from stream_logit.monitoring.alarm import Alarm, Kind
from stream_logit.monitoring.capacity import grown, room_for
from stream_logit.monitoring.kernels import inputs
from stream_logit.persistence.archive import State
from stream_logit.persistence.records import by_name

_KINDS: dict[int, Kind] = {
    inputs.MISSING: "missing",
    inputs.ABSENT: "missing",
    inputs.NOVEL: "new_categories",
    inputs.MEAN: "input_mean",
}
_MAX_WARM_UP = 2**20
_ALWAYS_AWAY = 64.0  # The dispersion of blocks that lie a standard deviation from the centre.


class InputDrift:
    """Keeps a profile of each field: a number, or all the categories of one name."""

    def __init__(self, model: Learner) -> None:
        self._model = model
        self._profiles = np.zeros(0, inputs.PROFILE)
        self._clock = np.zeros(1, inputs.CLOCK)
        self._clock["newest_column"] = len(model.vocabulary) - 1
        # These follow from the vocabulary, so they are not saved.
        self._profile_of = np.zeros(1, np.int32)
        self._columns, self._numbers = 1, 0

    def make_room(self) -> None:
        vocabulary = self._model.vocabulary
        new = np.arange(self._columns, len(vocabulary))
        self._profile_of = grown(self._profile_of, room_for(len(vocabulary)))
        self._profile_of[new] = self._assign(new)
        self._columns, self._numbers = len(vocabulary), vocabulary.numbers
        needed = room_for(2 * max(self._numbers, vocabulary.field_count))
        self._profiles = grown(self._profiles, min(needed, inputs.PROFILES))

    def scan(self, scores: Scores, arrived: NDArray[np.bool_], start: int) -> int:
        """Test events from `start` on. Returns the place of a pause to `judge`, or -1."""
        return inputs.scan_inputs(
            self._profiles, self._clock, self._profile_of, self._columns - 1,
            arrived, scores.targets, *scores.rows, start,
        )  # fmt: skip

    def judge(self, event: int) -> list[Alarm]:
        """An alarm for each field that has changed. Its baseline then starts afresh."""
        alarms = []
        for place in np.flatnonzero(self._profiles["found"]).tolist():
            profile = self._profiles[place]
            # A clock or a counter is always away from its past. It has no mean to shift from.
            has_mean = profile["mean_tests"] > 2 and profile["dispersion"] < _ALWAYS_AWAY
            if has_mean or profile["found"] - 1 != inputs.MEAN:
                alarms.append(self._alarm(event, place))
            self._restart(place)
        return alarms

    def to_state(self) -> State:
        return {"profiles": self._profiles.copy(), "clock": self._clock.copy()}

    def restore(self, state: State) -> None:
        self._profiles = by_name(state["profiles"], inputs.PROFILE)
        self._clock = by_name(state["clock"], inputs.CLOCK)

    def _assign(self, columns: NDArray[np.int64]) -> NDArray[np.int64]:
        vocabulary = self._model.vocabulary
        is_numeric = vocabulary.is_numeric(columns)
        ranks = self._numbers + np.cumsum(is_numeric)
        places = np.where(is_numeric, 2 * ranks - 1, 2 * vocabulary.field_numbers(columns))
        places[places == 0] = inputs.SHARED
        # A number's own profile counts its missing values, so their flag needs none.
        places[(places >= inputs.PROFILES) | vocabulary.is_flag(columns)] = inputs.UNWATCHED
        return places

    def _alarm(self, event: int, place: int) -> Alarm:
        profile, column = self._profiles[place], self._first_column(place)
        test = profile["found"] - 1
        before, after = float(profile["before"]), float(profile["after"])
        unit = float(profile["inverse_scale"]) if test == inputs.MEAN else 1.0
        return Alarm(
            event=event,
            kind="vanished" if test == inputs.ABSENT and after == 1 else _KINDS[test],
            feature=self._model.vocabulary.event_keys([column])[0],
            shift=(after - before) * unit,
            before=before,
            after=after,
            column=column,
        )

    def _first_column(self, place: int) -> int:
        vocabulary, columns = self._model.vocabulary, np.arange(self._columns)
        if place % 2:
            return int(columns[vocabulary.is_numeric(columns)][place // 2])
        return int(columns[vocabulary.field_numbers(columns) == place // 2][0])

    def _restart(self, place: int) -> None:
        """A field that keeps changing gets ever longer to show what is normal for it."""
        profile = self._profiles[place]
        warm_up = max(int(profile["warm_up"]), inputs.WARM_UP)
        restless = self._clock["events"][0] - profile["started_at"] < 8 * warm_up
        self._profiles[place] = np.zeros((), inputs.PROFILE)
        profile["warm_up"] = min(2 * warm_up, _MAX_WARM_UP) if restless else inputs.WARM_UP
