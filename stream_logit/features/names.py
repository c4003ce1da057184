"""Names as Python has them, to and from the bytes that kernels keep."""

import secrets
from collections.abc import Iterable
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_logit.features.lexicon import INTEGER_MARK
from stream_logit.native.compiling import in_python
from stream_logit.native.strings import HEADER, SLACK, StringTable, Text, has_room

Name = str | int

_MARK = bytes([INTEGER_MARK])


def spell(name: Name) -> bytes:
    if isinstance(name, int):
        return b"%d%b" % (name, _MARK)
    return name.encode("utf-8", "surrogatepass")


def _unspell(name: bytes) -> Name:
    return int(name[:-1]) if name.endswith(_MARK) else name.decode("utf-8", "surrogatepass")


def joined(names: Iterable[Name]) -> tuple[Text, NDArray[np.int64]]:
    """The names' bytes end to end, and a 0 followed by where each one ends."""
    spelled = [*map(spell, names)]
    text = bytearray().join([*spelled, bytes(SLACK)])
    return np.frombuffer(text, np.uint8), np.array([0, *accumulate(map(len, spelled))])


def new_names(text: Text, ends: NDArray[np.int64], count: int = 0, size: int = 0) -> StringTable:
    """With room for at least `count` more names, of `size` bytes in all."""
    header = np.array([(len(ends), 1, secrets.randbits(64) | 1)], HEADER)
    room, text_room = (
        1 << int(n).bit_length() for n in (len(ends) + count, ends[-1] + size + SLACK)
    )
    names = StringTable(
        header,
        np.zeros(text_room, np.uint8),
        np.zeros(room, np.int64),
        np.zeros(2 * room, np.uint64),
    )
    names.text[: ends[-1]], names.ends[: len(ends)] = text[: ends[-1]], ends
    return names


def with_room(names: StringTable, count: int, size: int) -> StringTable:
    """The same names, in larger arrays unless `count` more, of `size` bytes in all, would fit."""
    fits = in_python(has_room)(names, count, size)
    return names if fits else new_names(*used(names), count, size)


def count(names: StringTable) -> int:
    return int(names.header["size"][0])


def used(names: StringTable) -> tuple[Text, NDArray[np.int64]]:
    ends = names.ends[: count(names)]
    return names.text[: ends[-1]], ends


def read(names: StringTable, numbers: ArrayLike) -> list[Name]:
    """Number 0 reads as the empty string."""
    places = np.asarray(numbers, np.int64)
    starts, stops = names.ends[np.maximum(places - 1, 0)].tolist(), names.ends[places].tolist()
    spans = zip(starts, stops, strict=True)
    if 8 * len(places) < count(names):
        return [_unspell(names.text[start:stop].tobytes()) for start, stop in spans]
    # With a character for each byte, most names are ready once they are cut out.
    text = str(used(names)[0].data, "latin-1")
    cut = [text[start:stop] for start, stop in spans]
    return [name if name.isascii() else _unspell(name.encode("latin-1")) for name in cut]
