"""Events to sparse rows: scratch space for the kernels that read them, and help when they stop."""

import collections
import sys
from typing import Any

import numpy as np

from stream_logit.features import calls, entries, reading, values
from stream_logit.features.entries import MOST_FEATURES, Entries
from stream_logit.features.reading import DEEPEST_NESTING, MOST_NAME_BYTES, Reader
from stream_logit.features.rows import Rows
from stream_logit.features.values import Features
from stream_logit.features.vocabulary import Vocabulary
from stream_logit.native import objects
from stream_logit.native.pins import Pin, call

LARGEST_RAW_VALUE = 1e15
"""Without standardizing, nothing bounds a value's influence, so absurd ones are refused."""

_FIRST_SIZE = 128
_BYTES_PER_NAME = 32
_KINDS: dict[type, int] = {
    str: reading.STRING,
    float: reading.REAL,
    dict: reading.DICT,
    int: reading.INTEGER,
    bool: reading.INTEGER,
    list: reading.LIST,
    type(None): reading.NONE,
    values.Spelled: reading.SPELLED,
    np.str_: reading.STRING,
    **dict.fromkeys([np.float64, np.float32, np.bool_], reading.REAL),
    **dict.fromkeys([np.int64, np.int32, np.int16, np.int8, np.uint8], reading.INTEGER),
    **dict.fromkeys([collections.Counter, collections.defaultdict], reading.DICT),
    collections.OrderedDict: reading.DICT,
}
_KIND_TABLE = objects.kinds(_KINDS)


class Encoder:
    def __init__(self, vocabulary: Vocabulary, raw: bool) -> None:
        self.vocabulary, self._raw = vocabulary, raw
        self.limit = LARGEST_RAW_VALUE if raw else sys.float_info.max
        self.reader = Pin(self._new_reader(_FIRST_SIZE))

    def row(self, x: Features, grow: bool = False) -> Rows:
        """With `grow`, new names become inputs. An event that is refused adds none."""
        events, grows = [x], np.array([grow])
        while True:
            rows = Rows.blank(1, len(self.reader.arrays.inputs))
            _, problem = self.read_dicts(events, grows, rows, 0)
            if not problem:
                return rows.trimmed()
            events[0] = self.resolve(problem, events[0])

    def read_dicts(self, events: list[Any], grow: Any, rows: Rows, first: int) -> tuple[int, int]:
        lexicon = self.vocabulary.lexicon
        return call(calls.read_dicts, self.reader, lexicon, events, grow, rows, first)

    def last_row(self) -> tuple[bytes, bytes]:
        """The inputs and values of the event that `learn_one` has just taken."""
        reader = self.reader.arrays
        size = reader.entries.progress["size"].item()
        return reader.inputs[:size].tobytes(), reader.values[:size].tobytes()

    @property
    def n_unknown(self) -> int:
        """How many names of the last event had no index of their own."""
        return self.reader.arrays.entries.progress["n_unknown"].item()

    def resolve(self, problem: int, x: Features) -> Features:
        """Clear what stopped a kernel, and return the event to try again with, or else raise."""
        reader = self.reader.arrays
        match problem:
            case entries.UNUSUAL:
                return values.plain(x, self.limit)
            case entries.TOO_MANY:
                raise ValueError(f"an event may have at most {MOST_FEATURES:,} features")
            case entries.TOO_LONG:
                raise ValueError(f"an event's names may take at most {MOST_NAME_BYTES >> 20} MB")
            case entries.NEEDS_SCRATCH:
                is_behind = len(reader.entries.amounts) < len(self.vocabulary.lexicon.arrays.groups)
                self.reader = Pin(self._new_reader(len(reader.inputs) * (1 if is_behind else 2)))
            case entries.NEEDS_ROOM:
                size = reader.entries.progress["unknown_bytes"].item()
                self.vocabulary.reserve(self.n_unknown, size)
        return x

    def _new_reader(self, size: int) -> Reader:
        """For events of up to `size` features, with names of a usual length."""
        inputs = len(self.vocabulary.lexicon.arrays.groups)
        scratch = Entries(
            progress=np.zeros(1, entries.PROGRESS),
            guesses=np.zeros(size, np.uint32),
            amounts=np.empty(inputs),
            marks=np.zeros(inputs // 64 + 1, np.uint64),
            marked_words=np.zeros(inputs // 64**2 + 1, np.uint64),
            unknown_names=np.empty(size, entries.UNKNOWN_NAME),
            unknown_text=np.empty(size * _BYTES_PER_NAME, np.uint8),
            order=np.empty(size, np.int64),
        )
        return Reader(
            scratch,
            self.limit,
            flags_missing=not self._raw,
            kinds=_KIND_TABLE,
            path=np.empty(size * _BYTES_PER_NAME, np.uint8),
            parents=np.empty((DEEPEST_NESTING, 3), np.int64),
            inputs=np.empty(size, np.int32),
            values=np.empty(size),
        )
