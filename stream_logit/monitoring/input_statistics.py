"""What the values of each number have lately been, in a sample of the labelled events."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers
from stream_logit.models.learner import Learner
from stream_logit.models.scores import Scores
from stream_logit.monitoring.capacity import grown, room_for
from stream_logit.monitoring.kernels import moments
from stream_logit.native.compiling import in_python
from stream_logit.persistence.archive import State
from stream_logit.persistence.records import by_name

MOST_NUMBERS = 2**14 - 1


class Statistics(NamedTuple):
    """A number that an event leaves out is zero there. `missing` and `zero` are shares."""

    events: int
    missing: float
    zero: float
    mean: float
    std: float
    low: float
    high: float

    @property
    def is_flag(self) -> bool:
        """Within that range, only zeros and ones have so large a variance."""
        is_largest = math.isclose(self.std**2, self.mean * (1 - self.mean))
        return (self.low, self.high) == (0, 1) and is_largest


@dataclass(frozen=True)
class InputTable:
    """The statistics at one moment, which any thread may read."""

    columns: Integers
    events: int
    figures: Floats
    """For each column, the rest of its `Statistics`."""

    def of(self, columns: Integers) -> list[Statistics | None]:
        places = np.flatnonzero(np.isin(self.columns, columns))
        places = places[np.isfinite(self.figures[places]).all(axis=1)]
        rows = dict(zip(self.columns[places].tolist(), self.figures[places].tolist(), strict=True))
        return [Statistics(self.events, *rows[j]) if j in rows else None for j in columns.tolist()]


class InputStatistics:
    """Of the first `MOST_NUMBERS` numbers."""

    def __init__(self, model: Learner) -> None:
        self._model = model
        self._events = 0
        self._moments = np.zeros((2, 1), moments.MOMENTS)
        self._nonzero = np.zeros(1, np.int64)
        # These follow from the vocabulary, so they are not saved. Place 0 stands for none.
        self._places = np.zeros(1, np.int32)
        self._columns = self._numbers = 0

    def add(self, scores: Scores) -> None:
        self._events = moments.add_values(
            self._moments, self._nonzero, self._places, self._events,
            scores.targets, *scores.rows,
        )  # fmt: skip

    def table(self) -> InputTable:
        periods = self._of_numbers(self._moments)
        events = in_python(moments.sampled)(self._events)
        events -= max((events - 1) // moments.PERIOD - 1, 0) * moments.PERIOD
        missing = periods["missing"].sum(axis=0)
        zeros = np.zeros_like(periods[:1])
        zeros["count"] = events - missing - periods["count"].sum(axis=0)
        parts = np.concatenate([periods, zeros])
        counts, has_values = parts["count"], parts["count"] > 0
        with np.errstate(all="ignore"):  # What is not finite is left out on reading.
            mean = (counts * parts["mean"]).sum(axis=0) / (events - missing)
            squares = parts["squares"] + counts * (parts["mean"] - mean) ** 2
            figures = [
                missing / events,
                counts[-1] / events,
                mean,
                np.sqrt(squares.sum(axis=0) / (events - missing)),
                parts["low"].min(axis=0, where=has_values, initial=np.inf),
                parts["high"].max(axis=0, where=has_values, initial=-np.inf),
            ]
        return InputTable(self._watched(), events, np.column_stack(figures))

    def nonzero_counts(self) -> dict[int, int]:
        """By column, the learned events in which it was neither zero nor missing.

        They are known only if this has seen every event that the model has learned.
        """
        counts = self._of_numbers(self._nonzero)
        by_column = dict(zip(self._watched().tolist(), counts.tolist(), strict=True))
        return by_column if self._events == self._model.n_learned else {}

    def to_state(self) -> State:
        return {
            "events": self._events,
            "moments": self._moments.copy(),
            "nonzero": self._nonzero.copy(),
        }

    def restore(self, state: State) -> None:
        self._events, self._nonzero = state["events"], state["nonzero"].copy()
        self._moments = by_name(state["moments"], moments.MOMENTS)
        self.make_room()

    def _watched(self) -> Integers:
        return np.flatnonzero(self._places).astype(np.int32)

    def _of_numbers(self, by_place: NDArray) -> NDArray:
        return by_place[..., 1 : 1 + self._numbers]

    def make_room(self) -> None:
        vocabulary = self._model.vocabulary
        if len(vocabulary) > self._columns:
            new = np.arange(self._columns, len(vocabulary))
            new = new[vocabulary.is_numeric(new)][: MOST_NUMBERS - self._numbers]
            self._places = grown(self._places, room_for(len(vocabulary)))
            self._places[new] = self._numbers + 1 + np.arange(len(new))
            self._columns, self._numbers = len(vocabulary), self._numbers + len(new)
            self._moments = grown(self._moments, 2, room_for(self._numbers))
            self._nonzero = grown(self._nonzero, room_for(self._numbers))
