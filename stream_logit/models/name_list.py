"""Names as Python has them, to and from the bytes that kernels keep."""

import secrets
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stream_logit.models.kernels.lexicon import INTEGER_MARK
from stream_logit.models.kernels.names import CENSUS, SLACK, Names, Text

Name = str | int

_MARK = bytes([INTEGER_MARK])


def spell(name: Name) -> bytes:
    return b"%d%b" % (name, _MARK) if isinstance(name, int) else name.encode(errors="surrogatepass")


def joined(names: Iterable[Name]) -> tuple[Text, NDArray[np.int64]]:
    """The names' bytes end to end, and a 0 followed by where each one ends."""
    spelled = [*map(spell, names)]
    text = bytearray().join([*spelled, bytes(SLACK)])
    return np.frombuffer(text, np.uint8), np.cumsum([0, *map(len, spelled)])


def new_names(text: Text, ends: NDArray[np.int64], count: int = 0, size: int = 0) -> Names:
    """With room for at least `count` more names, of `size` bytes in all."""
    census = np.array([(len(ends), 1, secrets.randbits(64) | 1)], CENSUS)
    room, text_room = (
        1 << int(n).bit_length() for n in (len(ends) + count, ends[-1] + size + SLACK)
    )
    names = Names(
        census,
        np.zeros(text_room, np.uint8),
        np.zeros(room, np.int64),
        np.zeros(2 * room, np.uint64),
    )
    names.text[: ends[-1]], names.ends[: len(ends)] = text[: ends[-1]], ends
    return names


def with_room(names: Names, count: int, size: int) -> Names:
    """The same names, in larger arrays unless `count` more, of `size` bytes in all, would fit."""
    text, ends = used(names)
    fits = len(ends) + count <= len(names.ends) and len(text) + size + SLACK <= len(names.text)
    return names if fits else new_names(text, ends, count, size)


def count(names: Names) -> int:
    return int(names.census["size"][0])


def used(names: Names) -> tuple[Text, NDArray[np.int64]]:
    ends = names.ends[: count(names)]
    return names.text[: ends[-1]], ends


def read(names: Names, numbers: ArrayLike) -> list[Name]:
    """Number 0 reads as the empty string."""
    places, text = np.asarray(numbers, np.int64), names.text.data
    starts, stops = names.ends[np.maximum(places - 1, 0)].tolist(), names.ends[places].tolist()
    return [
        int(text[start : stop - 1])
        if start < stop and text[stop - 1] == INTEGER_MARK
        else str(text[start:stop], "utf-8", "surrogatepass")
        for start, stop in zip(starts, stops, strict=True)
    ]
