"""Many byte strings in one array, to be cut and put together without a loop in Python."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from stream_logit.native import strings
from stream_logit.native.compiling import batch_kernel

Bytes = NDArray[np.uint8]
Places = NDArray[np.int64]
_SLACK = np.zeros(strings.SLACK, np.uint8)


class Blobs(NamedTuple):
    """String i is `data[starts[i] : starts[i] + sizes[i]]`."""

    data: Bytes
    starts: Places
    sizes: Places

    @classmethod
    def end_to_end(cls, data: Any, sizes: NDArray[Any]) -> Blobs:
        sizes = sizes.astype(np.int64)
        # A kernel would be compiled again for an array that is read-only.
        writable = np.require(np.frombuffer(data, np.uint8), requirements="W")
        return cls(writable, np.cumsum(sizes) - sizes, sizes)

    @classmethod
    def of_bytes(cls, strings: Sequence[bytes]) -> Blobs:
        sizes = np.fromiter(map(len, strings), np.int64, len(strings))
        return cls.end_to_end(bytearray().join(strings), sizes)

    @classmethod
    def of_texts(cls, texts: pl.Series) -> Blobs:
        """In UTF-8. A null is empty."""
        data = texts.str.join("").cast(pl.Binary).item()
        return cls.end_to_end(data, texts.str.len_bytes().fill_null(0).to_numpy())

    @classmethod
    def of_rows(cls, array: NDArray[Any]) -> Blobs:
        return cls.end_to_end(array.ravel(), np.full(len(array), array[:1].nbytes))

    def select(self, places: NDArray[Any]) -> Blobs:
        return Blobs(self.data, self.starts[places], self.sizes[places])

    def split(self, sizes: NDArray[Any] | int) -> tuple[Blobs, Blobs]:
        """The first so many bytes of each string, and the rest."""
        heads = np.minimum(sizes, self.sizes).clip(0)
        return self._replace(sizes=heads), Blobs(self.data, self.starts + heads, self.sizes - heads)

    def copy_to(self, out: Bytes, starts: Places) -> None:
        _copy(self, out, starts)

    def to_rows(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Each string is cut or padded with zeros to fit."""
        out = np.zeros(len(self.sizes) * dtype.itemsize, np.uint8)
        _copy(self.split(dtype.itemsize)[0], out, np.arange(len(self.sizes)) * dtype.itemsize)
        return np.ndarray(len(self.sizes), dtype, out)

    def hashes(self, secrets: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """A column for each secret, which is odd."""
        out = np.empty((len(self.sizes), len(secrets)), np.uint64)
        _hash(self._replace(data=np.append(self.data, _SLACK)), secrets, out)
        return out

    def text_at(self, place: int) -> str:
        return self.data[self.starts[place] :][: self.sizes[place]].tobytes().decode()

    def to_list(self) -> list[bytes]:
        return self._to_binary().to_list()

    def to_texts(self) -> pl.Series:
        return self._to_binary().cast(pl.String)

    def _to_binary(self) -> pl.Series:
        data, starts, sizes = joined(self)
        cut = pl.lit(data.tobytes()).bin.slice(pl.Series(starts), pl.Series(sizes))
        return pl.select(cut).to_series()


def joined(*columns: Blobs) -> Blobs:
    """String i of each column in turn, for each i. The results lie end to end."""
    sizes = functools.reduce(np.add, (column.sizes for column in columns))
    data, starts = np.empty(sizes.sum(), np.uint8), np.cumsum(sizes) - sizes
    for column in columns:
        _copy(column, data, starts)
        starts += column.sizes
    return Blobs.end_to_end(data, sizes)


@batch_kernel
def _copy(blobs: Blobs, out: Bytes, starts: Places) -> None:
    for i, start in enumerate(blobs.starts):
        strings.copy(blobs.data[start : start + blobs.sizes[i]], out, starts[i])


@batch_kernel
def _hash(blobs: Blobs, secrets: NDArray[np.uint64], out: NDArray[np.uint64]) -> None:
    for i, start in enumerate(blobs.starts):
        for k, secret in enumerate(secrets):
            out[i, k] = strings.hash_of(blobs.data[start : start + blobs.sizes[i]], secret)
