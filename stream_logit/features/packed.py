"""Events in one array of bytes, so that kernels read them without Python's objects or its lock."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Mask
from stream_logit.features import messagepack
from stream_logit.features.columns import Event
from stream_logit.features.messagepack import token
from stream_logit.native import strings
from stream_logit.native.compiling import batch_kernel
from stream_logit.native.strings import Text

Places = NDArray[np.int64]

_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


class PackedEvents(Sequence[Event]):
    """Event i is the MessagePack map in `data[starts[i] : stops[i]]`.

    >>> events = PackedEvents.of([{"amount": 9.5, "tags": ["new"]}, {}, {"age": None}])
    >>> events[0], events[1:].to_dicts(), events.is_empty().tolist()
    ({'amount': 9.5, 'tags': ['new']}, [{}, {'age': None}], [False, True, False])
    """

    def __init__(self, data: Text, starts: Places, stops: Places) -> None:
        self.data: Text = _for_kernels(data, np.uint8)
        self.starts: Places = _for_kernels(starts, np.int64)
        self.stops: Places = _for_kernels(stops, np.int64)

    @classmethod
    def of(cls, events: Iterable[Event]) -> Self:
        if isinstance(events, cls):
            return events
        return cls.joined(list(map(_pack, events)))

    @classmethod
    def joined(cls, maps: Sequence[bytes]) -> Self:
        bounds = np.cumsum([0, *map(len, maps)])
        return cls(np.frombuffer(bytearray().join(maps), np.uint8), bounds[:-1], bounds[1:])

    @classmethod
    def concatenate(cls, parts: Sequence[PackedEvents]) -> Self:
        """A copy, with the events back to back."""
        bounds = np.cumsum(np.concatenate([[0], *(part.stops - part.starts for part in parts)]))
        data, end = np.empty(bounds[-1], np.uint8), 0
        for part in parts:
            end = _gather(part.data, part.starts, part.stops, data, end)
        return cls(data, bounds[:-1], bounds[1:])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, places: Any) -> Any:
        """An event for an integer. For a slice or an array, events that share these bytes."""
        if isinstance(places, int | np.integer):
            return _decode(self.data[self.starts[places] : self.stops[places]].data)
        return type(self)(self.data, self.starts[places], self.stops[places])

    def __iter__(self) -> Iterator[Event]:
        return iter(self.to_dicts())

    @property
    def n_bytes(self) -> int:
        return int((self.stops - self.starts).sum())

    def updated(self, places: Places, more: PackedEvents) -> PackedEvents:
        """A copy in which some events, in rising order, also have the features of `more`."""
        size = self.n_bytes + more.n_bytes + messagepack.HEAD_BYTES * len(more)
        data, bounds = np.empty(size, np.uint8), np.zeros(len(self) + 1, np.int64)
        own, other = ((p.data, p.starts, p.stops) for p in (self, more))
        _update(*own, places, *other, data, bounds)
        return PackedEvents(data, bounds[:-1], bounds[1:])

    def to_dicts(self) -> list[Event]:
        head = bytes([messagepack.ARRAY_32]) + len(self).to_bytes(4)
        return _decode(head + self.concatenate([self]).data.data)

    def is_empty(self) -> Mask:
        """A map's head alone has one byte, or five of which the last four are its size."""
        sizes = self.stops - self.starts
        is_long_head = self.data[self.starts] == messagepack.MAP_32
        return (sizes == 1) | (is_long_head & (sizes == messagepack.HEAD_BYTES))


def _for_kernels(array: NDArray[Any], kind: type) -> NDArray[Any]:
    array = np.ascontiguousarray(array, kind)
    return array if array.flags.writeable else array.copy()


def _pack(event: Event) -> bytes:
    try:
        return _encode(event)
    except OverflowError:  # MessagePack's integers end at 64 bits, and the model wants floats.
        return _encode(json.loads(json.dumps(event), parse_int=float))


@batch_kernel
def _gather(data: Text, starts: Places, stops: Places, out: Text, end: int) -> int:
    for i in range(len(starts)):
        end = strings.copy(data[starts[i] : stops[i]], out, end)
    return end


@batch_kernel
def _update(
    data: Text,
    starts: Places,
    stops: Places,
    places: Places,
    more: Text,
    more_starts: Places,
    more_stops: Places,
    out: Text,
    bounds: Places,
) -> None:
    k = 0
    for i in range(len(starts)):
        event, end = data[starts[i] : stops[i]], bounds[i]
        if k < len(places) and places[k] == i:
            other, k = more[more_starts[k] : more_stops[k]], k + 1
            (_, at, size), (_, other_at, other_size) = token(event, 0), token(other, 0)
            end = messagepack.write_head(out, end, messagepack.MAP_32, size + other_size)
            event, end = other[other_at:], strings.copy(event[at:], out, end)
        bounds[i + 1] = strings.copy(event, out, end)
