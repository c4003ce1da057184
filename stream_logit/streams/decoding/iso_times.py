"""A column of times in the commonest spellings."""

import numpy as np
import polars as pl

from stream_logit.arrays import Floats
from stream_logit.features.plain_text import iso_seconds
from stream_logit.native.compiling import batch_kernel
from stream_logit.streams.blobs import Blobs


def read_iso_times(texts: pl.Series) -> pl.Series:
    """Unix seconds, and null for each cell that is left to the general reader."""
    seconds = np.empty(len(texts))
    _read(Blobs.of_texts(texts), seconds)
    return pl.Series(texts.name, seconds, nan_to_null=True)


@batch_kernel
def _read(texts: Blobs, out: Floats) -> None:
    for i, start in enumerate(texts.starts):
        out[i] = iso_seconds(texts.data[start : start + texts.sizes[i]])
