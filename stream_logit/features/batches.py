"""Many events to sparse rows: the same rows that the encoder gives for each in turn."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers, Mask
from stream_logit.features.calls import read_table
from stream_logit.features.encoder import Encoder
from stream_logit.features.entries import MOST_FEATURES
from stream_logit.features.frames import Table
from stream_logit.features.packed import PackedEvents
from stream_logit.features.packed_reading import read_packed
from stream_logit.features.rows import Rows
from stream_logit.features.values import Features, readable
from stream_logit.native.pins import call

_CELLS_PER_CHUNK = 2**19
_FIRST_CHUNK = 16


class BatchEncoder:
    """Rows marked in `learn` may add names. Refused rows come out empty, and go in `rejected`."""

    def __init__(self, encoder: Encoder, learn: Mask, rejected: dict[int, Exception]) -> None:
        self._encoder, self._learn, self._rejected = encoder, learn, rejected

    def chunks(self, events: Table | Sequence[Features]) -> Iterator[Rows]:
        if isinstance(events, PackedEvents):
            yield self._packed(events)
            return
        if not isinstance(events, Table):
            read = functools.partial(self._encoder.read_dicts, list(events), self._learn)
            yield self._fill(Rows.blank(len(events), 8 * len(events)), 0, read, events.__getitem__)
            return
        largest = max(_CELLS_PER_CHUNK // max(events.width, 1), _FIRST_CHUNK)
        start, size, found = 0, _FIRST_CHUNK, None
        most_values = max((len(cells.values) for cells in events.others.values()), default=0)
        known = np.zeros((len(events.others), most_values), np.int32)
        while start < len(events):
            if found is None or found.min(initial=0) < 0:
                found = self._encoder.vocabulary.find_numbers(events.number_names)
            # Numbers are quicker once their names are known, so until then chunks start small.
            size = largest if found.min(initial=0) >= 0 else min(4 * size, largest)
            yield self._chunk(events, found, known, start, min(start + size, len(events)))
            start += size

    def _packed(self, events: PackedEvents) -> Rows:
        encoder, arrays = self._encoder, (events.data, events.starts, events.stops, self._learn)

        def read(rows: Rows, first: int) -> tuple[int, int]:
            return call(
                read_packed, encoder.reader, encoder.vocabulary.lexicon, *arrays, rows, first
            )

        room = events.n_bytes // 4
        return self._fill(Rows.blank(len(events), room), 0, read, events.__getitem__)

    def _chunk(self, table: Table, found: Integers, known: Integers, start: int, stop: int) -> Rows:
        encoder, order, size = self._encoder, np.argsort(found).tolist(), stop - start
        found, numbers = found[order], table.number_block(start, stop, order)
        if not table.others and _is_row_already(found, numbers, encoder.limit):
            starts, inputs = _dense_layout(found.tobytes(), 1 << (size - 1).bit_length())
            return Rows(starts[: size + 1], inputs[: numbers.size], numbers.ravel())

        names = [*(table.number_names[i] for i in order), *table.others]
        keys, grow = [*map(readable, names)], self._learn[start:stop]
        others = [cells.values for cells in table.others.values()]
        coded = [cells.codes[start:stop] for cells in table.others.values()]
        codes = np.array(coded, np.int32).reshape(len(others), size)

        def read(rows: Rows, first: int) -> tuple[int, int]:
            pins = encoder.reader, encoder.vocabulary.lexicon
            return call(
                read_table, *pins, keys, found, numbers, others, codes, known, grow, rows, first
            )

        def event(i: int) -> Features:
            row = [*numbers[i].tolist(), *map(operator.getitem, others, codes[:, i], strict=True)]
            return dict(zip(names, row, strict=True))

        return self._fill(Rows.blank(size, size * len(names)), start, read, event)

    def _fill(
        self,
        rows: Rows,
        offset: int,
        read: Callable[[Rows, int], tuple[int, int]],
        event: Callable[[int], Features],
    ) -> Rows:
        """Read all that a kernel can, and give each event that stops it to the encoder."""
        i, problem = read(rows, 0)
        while problem:
            rows.starts[i + 1] = rows.starts[i]
            try:
                rows = _with_row(rows, i, self._encoder.row(event(i), self._learn[offset + i]))
            except (TypeError, ValueError) as error:
                self._rejected.setdefault(offset + i, error)
            i, problem = read(rows, i + 1)
        return rows.trimmed()


def _is_row_already(inputs: Integers, numbers: Floats, limit: float) -> bool:
    """Whether each number has an index of its own, and none is missing or too large."""
    has_indices = len(inputs) == len({j for j in inputs.tolist() if j > 0}) <= MOST_FEATURES
    return bool(has_indices and np.sqrt(np.einsum("ij,ij", numbers, numbers)) < limit)


def _with_row(rows: Rows, i: int, row: Rows) -> Rows:
    start, stop = rows.starts[i], rows.starts[i] + len(row.inputs)
    if stop > len(rows.inputs):
        room = 0, 2 * stop - start
        rows = Rows(
            rows.starts, np.pad(rows.inputs[:start], room), np.pad(rows.values[:start], room)
        )
    rows.starts[i + 1] = stop
    rows.inputs[start:stop], rows.values[start:stop] = row.inputs, row.values
    return rows


@functools.lru_cache(maxsize=4)
def _dense_layout(inputs: bytes, size: int) -> tuple[NDArray[np.int64], Integers]:
    row = np.frombuffer(inputs, np.int32)
    return np.arange(size + 1) * len(row), np.tile(row, size)


def concatenate(chunks: list[Rows]) -> Rows:
    if len(chunks) <= 1:
        return chunks[0] if chunks else Rows.blank(0, 0)
    return Rows(
        np.cumsum(np.concatenate([[0], *(np.diff(chunk.starts) for chunk in chunks)])),
        np.concatenate([chunk.inputs for chunk in chunks]),
        np.concatenate([chunk.values for chunk in chunks]),
    )
