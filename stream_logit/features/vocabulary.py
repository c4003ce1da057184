"""The names of the inputs, by their indices. Index 0 is kept for the intercept."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_logit.arrays import Integers
from stream_logit.features import calls, lexicon
from stream_logit.features import names as name_list
from stream_logit.features.lexicon import FIRST_FIELD, LONGEST_SHARED_NAME, NUMBERS, Lexicon
from stream_logit.features.names import Name, joined, new_names, used
from stream_logit.features.reading import MISSING
from stream_logit.features.rows import INTERCEPT
from stream_logit.native.pins import Pin, call
from stream_logit.native.strings import SLACK, StringTable
from stream_logit.persistence.archive import State

INTERCEPT_NAME = "(intercept)"
NAMED_COLUMNS = 250_000
SHARED_COLUMNS = 2**18


class Vocabulary:
    """Python's side of a `Lexicon`, to which kernels add the names that they meet."""

    def __init__(self, arrays: Lexicon) -> None:
        self.lexicon = Pin(arrays)

    @classmethod
    def blank(cls, max_terms: int = 0) -> Self:
        """The indices from 1 to `max_terms` are kept for terms, under names that no event has."""
        kept = new_names(*joined(f"\0term {t}" for t in range(max_terms)))
        return cls(_new_lexicon(kept, new_names(*joined([])), [FIRST_FIELD] * max_terms))

    def __len__(self) -> int:
        return name_list.count(self.lexicon.arrays.features)

    @property
    def numbers(self) -> int:
        """How many inputs are numeric."""
        return int(self.lexicon.arrays.counts["numbers"][0])

    @property
    def is_full(self) -> bool:
        """Whether new categories now go to shared inputs."""
        counts = self.lexicon.arrays.counts[0]
        return bool(counts["named"] >= counts["most_named"])

    @property
    def field_count(self) -> int:
        """Fields with categories, and field 0. The unseen ones of field i have index -2 - i."""
        return name_list.count(self.lexicon.arrays.fields)

    def names(self, inputs: ArrayLike | None = None) -> list[Name]:
        inputs = np.arange(len(self)) if inputs is None else np.asarray(inputs)
        names = name_list.read(self.lexicon.arrays.features, inputs)
        for place in np.flatnonzero(inputs == INTERCEPT):
            names[place] = INTERCEPT_NAME
        return names

    def is_numeric(self, inputs: Any) -> NDArray[np.bool_]:
        return self.lexicon.arrays.groups[inputs] == NUMBERS

    def field_numbers(self, inputs: Any) -> NDArray[np.int32]:
        """0 for all but named categories."""
        return np.maximum(self.lexicon.arrays.groups[inputs] - FIRST_FIELD, 0)

    def fields_of(self, inputs: ArrayLike) -> list[str | None]:
        """The field of each named category."""
        distinct, places = np.unique(self.field_numbers(inputs), return_inverse=True)
        fields = [f if n else None for n, f in zip(distinct, self._fields(distinct), strict=True)]
        return [fields[place] for place in places.tolist()]

    def categories_of(self, field: str) -> Integers:
        fields = self._fields(range(self.field_count))
        number = fields.index(field, 1) if field in fields[1:] else -1
        return np.flatnonzero(self.field_numbers(slice(len(self))) == number).astype(np.int32)

    def event_keys(self, inputs: ArrayLike) -> list[Name]:
        """The key in an event that each input comes from: "country" for "country=NO"."""
        pairs = zip(self.names(inputs), self.fields_of(inputs), strict=True)
        return [name if field is None else field for name, field in pairs]

    def is_flag(self, inputs: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether each input is the category that stands for its field being missing."""
        features, fields = self.lexicon.arrays.features, self.lexicon.arrays.fields
        flag, numbers = f"={MISSING}".encode(), self.field_numbers(inputs)
        starts = features.ends[inputs - 1] + fields.ends[numbers] - fields.ends[numbers - 1]
        found = (numbers > 0) & (starts + len(flag) == features.ends[inputs])
        tails = features.text[starts[found, None] + np.arange(len(flag))]
        found[found] = (tails == list(flag)).all(axis=1)
        return found

    def extends(self, other: Self) -> bool:
        pairs = zip(*(used(v.lexicon.arrays.features) for v in (self, other)), strict=True)
        return all(np.array_equal(ours[: len(theirs)], theirs) for ours, theirs in pairs)

    def find_numbers(self, names: Sequence[Name]) -> Integers:
        """Negative where new."""
        return self._place(names, [None] * len(names), [True] * len(names), grow=False)

    def has_number(self, name: Name) -> bool:
        (index,) = self.find_numbers([name])
        return bool(index > 0 and self.is_numeric(index))

    def adopt(
        self, names: list[Name], fields: list[str | None], is_numeric: list[bool]
    ) -> Integers:
        """The counterparts of another vocabulary's inputs, added where they are new."""
        return self._place(names, fields, is_numeric, grow=True)

    def counterparts(self, other: Self, inputs: Integers) -> Integers:
        """What the other's inputs are here, as are those of its unseen categories."""
        known = inputs[inputs > 0]
        found = np.empty_like(inputs)
        found[inputs > 0] = self._place(
            other.names(known), other.fields_of(known), other.is_numeric(known).tolist(), grow=False
        )
        numbers = {field: i for i, field in enumerate(self._fields(range(self.field_count)))}
        fields = other._fields(-inputs[inputs < 0] - FIRST_FIELD)
        found[inputs < 0] = [-FIRST_FIELD - numbers.get(field, 0) for field in fields]
        return found

    def reserve(self, count: int, size: int) -> None:
        """Make room for so many more names, of this many bytes in all."""
        arrays, size = self.lexicon.arrays, size + LONGEST_SHARED_NAME * count
        features, fields = (
            name_list.with_room(names, count, size) for names in (arrays.features, arrays.fields)
        )
        if features is not arrays.features or fields is not arrays.fields:
            self.lexicon = Pin(_new_lexicon(features, fields, arrays.groups[1 : len(self)]))

    def truncate(self, size: int) -> None:
        """Take back the latest inputs."""
        if size < len(self):
            arrays, fields = self.lexicon.arrays, self.field_numbers(slice(size)).max() + 1
            kept = [
                new_names(names.text, names.ends[:count])
                for names, count in [(arrays.features, size), (arrays.fields, fields)]
            ]
            self.lexicon = Pin(_new_lexicon(kept[0], kept[1], arrays.groups[1:size]))

    def copy(self) -> Self:
        return type(self)(copy.deepcopy(self.lexicon.arrays))

    def to_state(self) -> State:
        """Names stay bytes, as spelling them all would hold up every thread at a checkpoint."""
        text, ends = name_list.used(self.lexicon.arrays.features)
        return {
            "text": text.copy(),
            "names": ends.copy(),  # where each ends in the text
            "groups": self.lexicon.arrays.groups[1 : len(self)].copy(),
            "fields": self._fields(range(self.field_count)),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        features = new_names(state["text"], state["names"])
        return cls(_new_lexicon(features, new_names(*joined(state["fields"][1:])), state["groups"]))

    def _fields(self, numbers: ArrayLike) -> list[str]:
        return [*map(str, name_list.read(self.lexicon.arrays.fields, numbers))]

    def _place(
        self, names: Sequence[Name], fields: list[str | None], is_numeric: list[bool], grow: bool
    ) -> Integers:
        text, ends = joined(names)
        sizes = {field: len(name_list.spell(field)) for field in set(fields) if field is not None}
        kinds = [
            lexicon.NUMBER if numeric else lexicon.SHARED if field is None else sizes[field]
            for field, numeric in zip(fields, is_numeric, strict=True)
        ]
        if grow:
            self.reserve(len(names), len(text))
        out = np.empty(len(names), np.int32)
        call(calls.place_names, self.lexicon, text, ends, np.array(kinds, np.int64), grow, out)
        return out


def _new_lexicon(features: StringTable, fields: StringTable, groups: ArrayLike) -> Lexicon:
    """`groups` are those of the inputs after the intercept."""
    padded = np.zeros(len(features.ends), np.int32)
    padded[1 : name_list.count(features)] = groups
    numbers = np.count_nonzero(padded == NUMBERS)
    named = numbers + np.count_nonzero(padded > FIRST_FIELD)
    counts = np.array([(named, numbers, NAMED_COLUMNS, SHARED_COLUMNS)], lexicon.COUNTS)
    return Lexicon(
        counts, features, fields, padded, np.zeros(LONGEST_SHARED_NAME + SLACK, np.uint8)
    )
