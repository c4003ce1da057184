"""Changes in the events themselves: in a number's level, a field's categories or its presence."""

import math

import numpy as np
from numpy.typing import NDArray

from stream_logit.features.dates import CALENDAR
from stream_logit.features.names import Name
from stream_logit.features.type_votes import Kind as FieldKind
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Scores
from stream_logit.monitoring.alarm import Alarm, Kind
from stream_logit.monitoring.capacity import grown, room_for
from stream_logit.monitoring.gaps import Gap, Gaps
from stream_logit.monitoring.habits import WANDERING, Habits
from stream_logit.monitoring.kernels import inputs, levels, mixes, profiles
from stream_logit.persistence.archive import State
from stream_logit.persistence.records import by_name

_KINDS: dict[int, Kind] = {
    profiles.MISSING: "missing",
    profiles.ABSENT: "missing",
    profiles.NOVEL: "new_categories",
    profiles.MEAN: "input_mean",
    profiles.SPREAD: "input_spread",
    profiles.MIX: "category_mix",
}
_OF_VALUES = ("input_mean", "input_spread", "category_mix")
_ALWAYS_AWAY = 32.0
"""The dispersion of blocks that each hold one or two values, as those of a clock do."""
_LEAST_MOVE = 0.2
"""Of a share that wanders, in standard deviations."""
_SAME_TIME = 128
"""A slower change that began up to this many events after an alarm is part of that one."""
_LARGEST_SHIFT = 1000.0
"""In standard deviations, of which a constant has next to none."""


class InputDrift:
    """Keeps a profile of each field: a number, or all the categories of one name."""

    def __init__(self, model: Learner) -> None:
        self._model = model
        self._profiles = np.zeros(0, profiles.PROFILE)
        self._buffers = np.zeros(0, levels.BUFFER)
        self._shares = np.zeros(0, mixes.SHARES)
        self._clock = np.zeros(1, inputs.CLOCK)
        self._clock["newest_column"] = len(model.vocabulary) - 1
        self._habits = Habits()
        self._gaps = Gaps()
        self._folds_until = 0
        # These follow from the vocabulary and the shares, so they are not saved.
        self._profile_of = np.zeros(1, np.int32)
        self._bucket_of = np.zeros(1, np.uint8)
        self._columns, self._numbers = 1, 0

    def make_room(self) -> None:
        vocabulary = self._model.vocabulary
        new = np.arange(self._columns, len(vocabulary))
        self._profile_of = grown(self._profile_of, room_for(len(vocabulary)))
        self._bucket_of = grown(self._bucket_of, len(self._profile_of))
        self._profile_of[new] = self._assign(new)
        self._columns, self._numbers = len(vocabulary), vocabulary.numbers
        needed = room_for(2 * max(self._numbers, vocabulary.field_count))
        self._profiles = grown(self._profiles, min(needed, inputs.PROFILES))
        self._buffers = grown(self._buffers, min(room_for(self._numbers), inputs.PROFILES // 2))
        fields = room_for(vocabulary.field_count)
        self._shares = grown(self._shares, min(fields, inputs.PROFILES // 2))

    def scan(self, scores: Scores, arrived: NDArray[np.bool_], start: int) -> int:
        """Test events from `start` on. Returns the place of a pause to `judge`, or -1."""
        return inputs.scan_inputs(
            self._profiles, self._buffers, self._shares, self._clock,
            self._profile_of, self._bucket_of, self._columns - 1,
            arrived, scores.versions, scores.targets, *scores.rows, start,
        )  # fmt: skip

    def judge(self, event: int) -> tuple[list[Alarm], list[Name]]:
        """At most one alarm, and the fields that have newly changed. Those start afresh."""
        news, late = {}, []
        found = np.flatnonzero(self._profiles["found"]).tolist()
        for place in found:
            change, profile = self._change(event, place), self._profiles[place]
            if self._is_cycle(place, change):
                self._dismiss_mix(place)
                continue
            is_of_values = change.kind in _OF_VALUES
            if is_of_values:
                is_normal = self._is_clock(place) or self._is_turnover(place)
            else:
                is_normal = self._comes_of_date(str(change.feature))
            dispersion = self._dispersion(place) if is_of_values else 1.0
            if not (is_normal or self._habits.note(place, change, dispersion)):
                if is_of_values and profile["calm_at"] < self._folds_until:
                    late.append(self._field(place))
                else:
                    news[place] = change
                    self._gaps.note(place, profile, self._field(place), event)
            self._restart(place, whole=not is_of_values)
        if not news:
            return [], late

        self._folds_until = int(self._clock["events"][0]) + _SAME_TIME
        # A field that is lost or broken comes before one that has only moved.
        order = sorted(news, key=lambda p: (news[p].kind in _OF_VALUES, -abs(news[p].shift)))
        fields = [*map(self._field, order + self._moving_too(event))]
        first, *rest = (news[place] for place in order)
        return [first.along_with(fields[1:], rest)], fields + late

    def gaps(self) -> tuple[Gap, ...]:
        return self._gaps.lasting(self._profiles)

    def to_state(self) -> State:
        return {
            "profiles": self._profiles.copy(),
            "buffers": self._buffers.copy(),
            "shares": self._shares.copy(),
            "clock": self._clock.copy(),
            "habits": self._habits.to_state(),
            "gaps": self._gaps.to_state(),
            "folds_until": self._folds_until,
        }

    def restore(self, state: State) -> None:
        self._profiles = by_name(state["profiles"], profiles.PROFILE)
        if state["buffers"] is not None:
            self._buffers = by_name(state["buffers"], levels.BUFFER)
        if state["shares"] is not None:
            self._shares = by_name(state["shares"], mixes.SHARES)
        self._clock = by_name(state["clock"], inputs.CLOCK)
        self._habits.restore(state["habits"])
        self._gaps.restore(state["gaps"])
        self._folds_until = state["folds_until"]
        owners = self._shares["columns"][:, : mixes.OWN].astype(int)
        self._bucket_of = np.zeros(room_for(len(self._model.vocabulary)), np.uint8)
        self._bucket_of[owners] = np.arange(1, mixes.OWN + 1)  # Column 0 takes the vacant ones.

    def _assign(self, columns: NDArray[np.int64]) -> NDArray[np.int64]:
        vocabulary = self._model.vocabulary
        is_numeric = vocabulary.is_numeric(columns)
        ranks = self._numbers + np.cumsum(is_numeric)
        places = np.where(is_numeric, 2 * ranks - 1, 2 * vocabulary.field_numbers(columns))
        places[places == 0] = inputs.SHARED
        # A number's own profile counts its missing values, so their flag needs none.
        places[(places >= inputs.PROFILES) | vocabulary.is_flag(columns)] = inputs.UNWATCHED
        return places

    def _moving_too(self, event: int) -> list[int]:
        """The fields that are well on their way to an alarm of their own, which this forestalls."""
        moving = np.flatnonzero(self._profiles["peak"] > profiles.UNDER_WAY).tolist()
        settled = (p for p in moving if not self._habits.is_restless(p, event, self._dispersion(p)))
        places = [place for place in settled if not self._is_clock(place)]
        for place in places:
            self._gaps.note(place, self._profiles[place], self._field(place), event)
            self._restart(place, whole=True)
        return places

    def _is_clock(self, place: int) -> bool:
        """A clock, a counter or a calendar is always away from its past."""
        is_away_at_once = place % 2 and self._profiles["mean_tests"][place] <= 2
        is_away = is_away_at_once or self._dispersion(place) >= _ALWAYS_AWAY
        field = str(self._field(place))
        return is_away or self._is_date(field) or self._comes_of_date(field)

    def _dispersion(self, place: int) -> float:
        if place % 2:
            profile = self._profiles[place]
            return float(max(profile["dispersion"], profile["log_dispersion"]))
        return float(self._shares["dispersion"][place // 2])

    def _is_cycle(self, place: int, change: Alarm) -> bool:
        """Shares that swing to and fro gather evidence, though on average they have not moved."""
        if change.kind != "category_mix" or self._dispersion(place) < WANDERING:
            return False
        share = change.before or 0.0
        return abs(change.shift) < _LEAST_MOVE * math.sqrt(share * (1 - share))

    def _is_turnover(self, place: int) -> bool:
        """A shared bucket has grown by many categories, as when users come and go."""
        if self._profiles["found"][place] != 1 + profiles.MIX:
            return False
        shares = self._shares[place // 2]
        bucket = shares["named"]
        return bucket >= mixes.OWN and shares["votes"][bucket] < shares["new_counts"][bucket] / 4

    def _is_date(self, field: str) -> bool:
        schema = self._model.schema
        if schema is None:  # Then only a date's hour and weekday set it apart from a number.
            vocabulary = self._model.vocabulary
            parts = (vocabulary.categories_of(f"{field}.{part}") for part in CALENDAR)
            return vocabulary.has_number(field) and all(map(len, parts))
        votes = schema.types.get(field)
        return field == schema.time or (votes is not None and votes.kind is FieldKind.DATE)

    def _comes_of_date(self, field: str) -> bool:
        """A date's hour or weekday, or a cross with one of those or with the date."""
        parent, _, part = field.rpartition(".")
        if part in CALENDAR and self._is_date(parent):
            return True
        sides = field.split(":")
        return len(sides) == 2 and any(self._is_date(s) or self._comes_of_date(s) for s in sides)

    def _change(self, event: int, place: int) -> Alarm:
        profile, column, category = self._profiles[place], self._known_columns(place)[0], None
        test = profile["found"] - 1
        before, after = float(profile["before"]), float(profile["after"])
        shift = after - before
        if test in (profiles.MEAN, profiles.SPREAD):
            shift = np.clip(shift * profile["old_inverse_scale"], -_LARGEST_SHIFT, _LARGEST_SHIFT)
        elif test == profiles.MIX:
            shares = self._shares[place // 2]
            column = shares["columns"][shares["named"]]
            category = str(self._model.vocabulary.names([int(column)])[0])
            if shares["named"] >= mixes.OWN:  # It had only its part of the bucket's share.
                before /= max((len(self._known_columns(place)) - mixes.OWN) / mixes.SHARED, 1)
                after = before + shift
        return Alarm(
            event=event,
            kind="vanished" if test == profiles.ABSENT and after == 1 else _KINDS[test],
            feature=self._field(place),
            shift=float(shift),
            before=before,
            after=after,
            category=category,
            column=int(column),
        )

    def _field(self, place: int) -> Name:
        return self._model.vocabulary.event_keys(self._known_columns(place)[:1])[0]

    def _known_columns(self, place: int) -> NDArray[np.int64]:
        """Those of a field that the model had by now, or else the first that it will have."""
        vocabulary, every = self._model.vocabulary, slice(self._columns)
        if place % 2:
            return np.flatnonzero(vocabulary.is_numeric(every))[place // 2 :][:1]
        columns = np.flatnonzero(vocabulary.field_numbers(every) == place // 2)
        return columns[: max(np.count_nonzero(columns <= self._clock["newest_column"]), 1)]

    def _dismiss_mix(self, place: int) -> None:
        """Drop the evidence but keep the baseline, which has learned how the shares swing."""
        for name in ("rising", "falling", "scatter", "peak"):
            self._shares[place // 2][name] = 0
        for name in ("peak", "found"):
            self._profiles[place][name] = 0

    def _restart(self, place: int, *, whole: bool) -> None:
        """Take a new baseline for the field's values, or for how often it has any too."""
        profile = self._profiles[place]
        names = [*profiles.LEVEL.split(), "level_evidence", "peak", "found"]
        for name in profiles.PROFILE.names or () if whole else names:
            profile[name] = 0
        if not place % 2:
            shares = self._shares[place // 2]
            for name in set(mixes.SHARES.names or ()) - {"used", "columns"}:
                shares[name] = 0
