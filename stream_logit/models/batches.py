"""Many events to sparse rows: the same rows that the encoder gives for each in turn."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.models.encoder import Encoder, Packed
from stream_logit.models.scores import Columns, Floats, Rows
from stream_logit.models.tables import Table
from stream_logit.models.values import MOST_FEATURES, Features
from stream_logit.models.vocabulary import Name, Vocabulary, category_name, missing_name

Mask = NDArray[np.bool_]

_CELLS_PER_CHUNK = 2**17
_FIRST_CHUNK = 16
_NO_ENTRY = 0
_ASK_ENCODER = np.iinfo(np.int32).max


class BatchEncoder:
    """Rows marked in `learn` may add names. Refused rows come out empty, and go in `rejected`."""

    def __init__(self, encoder: Encoder, learn: Mask, rejected: dict[int, Exception]) -> None:
        self._encoder, self._learn, self._rejected = encoder, learn, rejected
        self._vocabulary = encoder.vocabulary

    def chunks(self, events: Table | Sequence[Features]) -> Iterator[Rows]:
        if not isinstance(events, Table):
            yield join(self._pack(range(len(events)), events))
            return
        width = len(events.number_names) + len(events.strings)
        largest = max(_CELLS_PER_CHUNK // max(width, 1), _FIRST_CHUNK)
        # A chunk with new names is slow, so start small if there will be many.
        has_names = all(name in self._vocabulary.columns for name in events.number_names)
        start, size = 0, largest if has_names and len(self._vocabulary) > 1 else _FIRST_CHUNK
        while start < len(events):
            yield self._chunk(events, start, min(start + size, len(events)))
            start, size = start + size, min(4 * size, largest)

    def _pack(self, places: Sequence[int], events: Sequence[Features]) -> list[Packed]:
        packed, pack = [], self._encoder.pack
        for place, x, grow in zip(places, events, self._learn[places].tolist(), strict=True):
            try:
                packed.append(pack(x, grow))
            except (TypeError, ValueError) as error:
                self._rejected.setdefault(place, error)
                packed.append((b"", b""))
        return packed

    def _chunk(self, table: Table, start: int, stop: int) -> Rows:
        """Look up whole columns at once, and leave the rows that are unusual to the encoder."""
        found = [_numeric_column(self._vocabulary, name) for name in table.number_names]
        order = sorted(range(len(found)), key=found.__getitem__)
        names, ids = [table.number_names[i] for i in order], tuple(sorted(found))
        numbers = table.number_block(start, stop, order)
        limit = self._encoder.limit
        is_clean = np.sqrt(np.einsum("ij,ij", numbers, numbers)) < limit  # Also false for NaN.
        is_known = all(0 < column < _ASK_ENCODER for column in ids)
        if is_clean and is_known and not table.strings and len(ids) <= MOST_FEATURES:
            return Rows(*_dense_layout(ids, stop - start), numbers.ravel())

        strings = {field: values[start:stop] for field, values in table.strings.items()}
        columns, values = self._look_up(names, ids, numbers, strings)
        learn = self._learn[start:stop]
        unusual = (columns == _ASK_ENCODER).any(axis=1) | (len(ids) + len(strings) > MOST_FEATURES)
        # Where a row adds a name, the rows after it must see that.
        changing = (columns[learn | unusual] < 0).any(axis=0) if columns.min(initial=0) < 0 else []
        unusual |= (columns[:, changing] < 0).any(axis=1)
        unusual |= np.isnan(numbers[:, np.array(ids, dtype=int) < 0]).any(axis=1) & any(changing)
        unusual |= _has_repeats(columns)
        if not is_clean:
            unusual |= (np.abs(numbers) >= limit).any(axis=1)

        places = np.flatnonzero(unusual).tolist()
        events = [
            dict(zip(names, numbers[i].tolist(), strict=True))
            | {field: cells[i] for field, cells in strings.items()}
            for i in places
        ]
        columns[unusual] = _NO_ENTRY
        return _splice(columns, values, unusual, self._pack([start + i for i in places], events))

    def _look_up(
        self, names: list[Name], ids: tuple[int, ...], numbers: Floats, strings: dict[Name, list]
    ) -> tuple[Columns, Floats]:
        """One entry for each cell, and one for each flag of a missing number."""
        missing = np.isnan(numbers)
        columns = [np.where(missing & (np.array(ids) < 0), _NO_ENTRY, np.array(ids, np.int32))]
        for i in np.flatnonzero(missing.any(axis=0)):
            if self._encoder.flags_missing and ids[i] > 0:
                flag = self._vocabulary.find(missing_name(names[i]), str(names[i]))
                columns.append(np.where(missing[:, i], flag, _NO_ENTRY))
        columns += [_string_columns(self._vocabulary, *item) for item in strings.items()]
        entries = np.column_stack(columns).astype(np.int32, copy=False)
        values = np.ones(entries.shape)
        values[:, : len(ids)] = numbers
        return entries, values


def _numeric_column(vocabulary: Vocabulary, name: Name) -> int:
    column = vocabulary.find(name, None)
    return column if column < 0 or vocabulary.is_numeric[column] else _ASK_ENCODER


def _has_repeats(columns: Columns) -> Mask:
    """Two fields may share a column, and only the encoder adds their values up."""
    ordered = np.sort(columns, axis=1)
    return ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] > 0)).any(axis=1)


def _string_columns(vocabulary: Vocabulary, field: Name, cells: list[Any]) -> Columns:
    def column_of(cell: object) -> int:
        if isinstance(cell, str):
            return vocabulary.find(category_name(field, cell), str(field))
        is_null = cell is None or (isinstance(cell, float) and np.isnan(cell))
        return _NO_ENTRY if is_null and field not in vocabulary.columns else _ASK_ENCODER

    try:
        found = {cell: column_of(cell) for cell in set(cells)}
    except TypeError:  # pandas lets a list hide in a column of strings.
        return np.full(len(cells), _ASK_ENCODER, np.int32)
    return np.fromiter(map(found.__getitem__, cells), np.int32, len(cells))


@functools.lru_cache(maxsize=4)
def _dense_layout(ids: tuple[int, ...], size: int) -> tuple[NDArray[np.int64], Columns]:
    return np.arange(size + 1) * len(ids), np.tile(np.array(ids, np.int32), size)


def _starts(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64, copy=False)


def join(packed: list[Packed]) -> Rows:
    columns, values = [row[0] for row in packed], [row[1] for row in packed]
    return Rows(
        _starts(np.fromiter(map(len, columns), np.int64, len(packed)) // 4),
        np.frombuffer(bytearray().join(columns), np.int32),
        np.frombuffer(bytearray().join(values), np.float64),
    )


def _splice(columns: Columns, values: Floats, is_packed: Mask, packed: list[Packed]) -> Rows:
    """The entries of a matrix, with packed rows in the places that it leaves empty."""
    is_entry = columns != _NO_ENTRY
    lengths = np.count_nonzero(is_entry, axis=1)
    rows = Rows(_starts(lengths), columns[is_entry], values[is_entry])
    if not packed:
        return rows
    extra = join(packed)
    lengths[is_packed] = np.diff(extra.starts)
    places = np.repeat(rows.starts[:-1][is_packed], lengths[is_packed])
    return Rows(
        _starts(lengths),
        np.insert(rows.columns, places, extra.columns),
        np.insert(rows.values, places, extra.values),
    )


def concatenate(chunks: list[Rows]) -> Rows:
    if len(chunks) <= 1:
        return chunks[0] if chunks else join([])
    return Rows(
        _starts(np.concatenate([np.diff(chunk.starts) for chunk in chunks])),
        np.concatenate([chunk.columns for chunk in chunks]),
        np.concatenate([chunk.values for chunk in chunks]),
    )
