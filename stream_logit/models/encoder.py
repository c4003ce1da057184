"""Events to sparse rows: scratch space for the kernels that read them, and help when they stop."""

import collections
import sys
from typing import Any

import numpy as np

from stream_logit.models import values
from stream_logit.models.binding import Pin, call
from stream_logit.models.kernels import entries, read_calls, reading
from stream_logit.models.kernels.entries import MOST_FEATURES, Entries
from stream_logit.models.kernels.reading import DEEPEST_NESTING, MOST_NAME_BYTES, Reader
from stream_logit.models.scores import Rows
from stream_logit.models.values import Features
from stream_logit.models.vocabulary import Vocabulary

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
_KINDS_BY_ADDRESS = np.array([(id(kind), code) for kind, code in _KINDS.items()])


class Encoder:
    def __init__(self, vocabulary: Vocabulary, raw: bool) -> None:
        self.vocabulary, self._raw = vocabulary, raw
        self.limit = LARGEST_RAW_VALUE if raw else sys.float_info.max
        self.reader = Pin(self._new_reader(_FIRST_SIZE))

    def row(self, x: Features, grow: bool = False) -> Rows:
        """With `grow`, new names get columns. An event that is refused adds none."""
        events, grows = [x], np.array([grow])
        while True:
            rows = Rows.blank(1, len(self.reader.arrays.columns))
            _, problem = self.read_dicts(events, grows, rows, 0)
            if not problem:
                return rows.trimmed()
            events[0] = self.overcome(problem, events[0])

    def read_dicts(self, events: list[Any], grow: Any, rows: Rows, first: int) -> tuple[int, int]:
        lexicon = self.vocabulary.lexicon
        return call(read_calls.read_dicts, self.reader, lexicon, id(events), grow, rows, first)

    def last_row(self) -> tuple[bytes, bytes]:
        """The columns and values of the event that `learn_one` has just taken."""
        reader = self.reader.arrays
        size = reader.entries.progress["size"].item()
        return reader.columns[:size].tobytes(), reader.values[:size].tobytes()

    def overcome(self, problem: int, x: Features) -> Features:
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
                self.reader.hold(self._new_reader(len(reader.columns) * (1 if is_behind else 2)))
            case entries.NEEDS_COLUMNS:
                progress = reader.entries.progress[0]
                self.vocabulary.reserve(progress["strangers"], progress["strange_bytes"])
        return x

    def _new_reader(self, size: int) -> Reader:
        """For events of up to `size` features, with names of a usual length."""
        columns = len(self.vocabulary.lexicon.arrays.groups)
        scratch = Entries(
            progress=np.zeros(1, entries.PROGRESS),
            guesses=np.zeros(size, np.uint32),
            amounts=np.empty(columns),
            marks=np.zeros(columns // 64 + 1, np.uint64),
            marked_words=np.zeros(columns // 64**2 + 1, np.uint64),
            strangers=np.empty(size, entries.STRANGER),
            strange_text=np.empty(size * _BYTES_PER_NAME, np.uint8),
            order=np.empty(size, np.int64),
        )
        return Reader(
            scratch,
            self.limit,
            flags_missing=not self._raw,
            kinds=_KINDS_BY_ADDRESS,
            path=np.empty(size * _BYTES_PER_NAME, np.uint8),
            parents=np.empty((DEEPEST_NESTING, 3), np.int64),
            columns=np.empty(size, np.int32),
            values=np.empty(size),
        )
