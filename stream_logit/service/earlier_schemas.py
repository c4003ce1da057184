"""Events that were read by an earlier schema, and have waited for their labels since."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.features.packed import PackedEvents
from stream_logit.features.rereading import rereader
from stream_logit.features.schema import Schema
from stream_logit.persistence.archive import State

_MOST_SCHEMAS = 20


def with_earlier_schema(
    earlier: list[State], before: Schema | None, after: Schema | None, positions: dict[str, int]
) -> list[State]:
    """Oldest first, each schema with the offsets up to which it was used."""
    if before is None or before == after:
        return earlier
    return [*earlier, {"schema": before.to_state(), "positions": positions}][-_MOST_SCHEMAS:]


class EarlierSchemas:
    def __init__(
        self, earlier: Sequence[State] = (), current: Callable[[], Schema] = Schema
    ) -> None:
        self._current = current
        self._schemas = [(Schema.from_state(e["schema"]), e["positions"]) for e in earlier]

    def reread(
        self,
        events: PackedEvents,
        partitions: list[str],
        places: NDArray[Any],
        offsets: NDArray[np.int64],
    ) -> PackedEvents:
        """As the current schema would have read them. Event i is from `partitions[places[i]]`."""
        is_left = np.ones(len(events), np.bool_)
        for earlier, positions in self._schemas:
            ends = np.array([positions.get(name, -1) for name in partitions], np.int64)
            if len(old := np.flatnonzero(is_left & (offsets < ends[places]))):
                is_left[old], order = False, np.arange(len(events))
                order[old] = len(events) + np.arange(len(old))
                anew = PackedEvents.of([*map(rereader(earlier, self._current()), events[old])])
                events = PackedEvents.concatenate([events, anew])[order]
        return events
