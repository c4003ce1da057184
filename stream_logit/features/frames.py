"""Arrays and data frames, as the columns that go in and the results that come out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_logit.arrays import Floats, Integers
from stream_logit.features.names import Name
from stream_logit.features.packed import PackedEvents
from stream_logit.features.spelling import as_text
from stream_logit.features.values import Features, as_name
from stream_logit.features.vocabulary import Vocabulary

if TYPE_CHECKING:  # It is slow to import, and single events do without it.
    import narwhals.stable.v2 as nw

Events = Any
"""A 2-D array, a data frame, or a sequence of dicts. An array's features are named 0, 1, 2, ..."""

_FEWEST_CODED = 2000  # Rows. With fewer, finding the distinct strings takes longer than it saves.


class Cells(NamedTuple):
    """Row i of a column holds `values[codes[i]]`. A value that repeats is looked up only once."""

    values: list[Any]
    codes: Integers

    @classmethod
    def of(cls, cells: list[Any]) -> Cells:
        return cls(cells, np.arange(len(cells), dtype=np.int32))

    @classmethod
    def of_polars_text(cls, series: Any) -> Cells:
        import polars as pl

        if len(series) >= _FEWEST_CODED:
            text = series.cast(pl.String)
            if 4 * len(distinct := text.unique().drop_nulls()) < len(text):
                codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
                return cls([*distinct.to_list(), None], codes.fill_null(len(distinct)).to_numpy())
        return cls.of(series.to_list())


@dataclass
class Table:
    """Events as columns of numbers, and of any other values."""

    size: int
    number_names: list[Name]
    numbers: Floats | list[Floats]
    """A matrix, or its columns."""
    others: dict[Name, Cells] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.size

    @property
    def width(self) -> int:
        return len(self.number_names) + len(self.others)

    def number_block(self, start: int, stop: int, order: list[int]) -> Floats:
        """Some rows of the numeric columns, in the given order of columns."""
        if not order:
            return np.empty((stop - start, 0))
        if isinstance(self.numbers, list):
            block = np.stack([self.numbers[i][start:stop] for i in order], axis=1)
        else:
            block = self.numbers[start:stop]
            block = block if order == sorted(order) else block[:, order]
        return np.require(block, np.float64, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])


class Prepared(NamedTuple):
    """A batch that a schema has read already."""

    events: Events
    errors: Mapping[int, Exception] = {}
    """Of the events that it refused, by place."""
    odd_values: Sequence[tuple[int, str, str]] = ()


def read_batch(batch: Events, vocabulary: Vocabulary) -> Table | Sequence[Features]:
    if isinstance(batch, Prepared):
        batch = batch.events
    if isinstance(batch, Table | PackedEvents):
        return batch
    frame = _as_frame(batch)
    if frame is not None:
        return _read_frame(frame, vocabulary.has_number)
    if isinstance(batch, Sequence) and not (batch and isinstance(batch[0], list | tuple)):
        return list(batch)
    if isinstance(batch, Mapping) or not (
        isinstance(batch, Sequence) or hasattr(batch, "__array__")
    ):
        raise TypeError(
            f"a batch is a 2-D array, a data frame or a list of dicts, not {type(batch).__name__}"
        )
    matrix = np.asarray(batch)
    if matrix.ndim != 2:
        raise ValueError(f"an array of events has 2 dimensions, not {matrix.ndim}")
    if matrix.dtype.kind not in "biuf":
        columns = zip(*batch, strict=True)
        return Table(len(matrix), [], [], {j: Cells.of([*c]) for j, c in enumerate(columns)})
    if np.ma.isMaskedArray(batch):
        matrix = np.where(np.ma.getmask(batch), np.nan, matrix)
    return Table(len(matrix), list(range(matrix.shape[1])), matrix)


def check_naming(events: Table | Sequence[Features], vocabulary: Vocabulary, count: int) -> None:
    """Columns by number mean nothing to a model that has them by name, and the other way round."""
    if not (isinstance(events, Table) and events.width and count):
        return
    inputs = np.arange(len(vocabulary) - count, len(vocabulary))
    known = {str(key).isdigit() for key in vocabulary.event_keys(inputs)}
    given = {str(name).isdigit() for name in [*events.number_names, *events.others]}
    if known.isdisjoint(given):
        raise ValueError(
            "this model knows its features by name; pass a frame, not an array"
            if all(given)
            else "this model knows its features by number; pass an array, not a frame"
        )


def as_dicts(batch: Events) -> tuple[list[Any], list[str]] | None:
    """A batch's events and its categorical columns, or None if its fields have no names."""
    if (frame := _as_frame(batch)) is not None:
        categorical = [
            str(series.name) for series in frame.iter_columns() if _is_categorical(series)
        ]
        columns = [series.to_list() for series in frame.iter_columns()]
        rows = zip(*columns, strict=True) if columns else [()] * len(frame)
        names = frame.columns
        return [dict(zip(names, row, strict=True)) for row in rows], categorical
    if isinstance(batch, Sequence) and not (batch and isinstance(batch[0], list | tuple)):
        return list(batch), []
    return None


def _is_categorical(series: Any) -> bool:
    import narwhals.stable.v2 as nw

    return series.dtype in (nw.Categorical, nw.Enum)


def _read_frame(frame: nw.DataFrame[Any], is_number: Callable[[Name], bool]) -> Table:
    import narwhals.stable.v2 as nw

    number_names, numbers, others = [], [], {}
    for series in frame.iter_columns():
        name, dtype = as_name(series.name), series.dtype
        if dtype.is_numeric() or dtype == nw.Boolean:
            floats = series if dtype == nw.Float64 else series.cast(nw.Float64)
            number_names.append(name)
            numbers.append(floats.to_numpy().astype(np.float64, copy=False))
        elif name in others:
            raise ValueError(f"two columns are both named {name!r}")
        else:
            cells = others[name] = _read_cells(series)
            # A column that the model has learned as a number stays one.
            if _is_categorical(series) and not is_number(name):
                cells.values[:] = [
                    as_text(c) if isinstance(c, int | float) and c == c else c for c in cells.values
                ]
    return Table(len(frame), number_names, numbers, others)


def _read_cells(series: Any) -> Cells:
    import narwhals.stable.v2 as nw

    is_text = series.dtype == nw.String or _is_categorical(series)
    if is_text and series.implementation.is_polars():
        return Cells.of_polars_text(series.to_native())
    return Cells.of(series.to_list())


def _as_frame(batch: Events) -> nw.DataFrame[Any] | None:
    if isinstance(batch, list | np.ndarray):
        return None
    import narwhals.stable.v2 as nw

    frame = nw.from_native(batch, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def probabilities_like(batch: Events, probabilities: Floats, classes: list[Any]) -> Any:
    """A frame of the caller's library with a column per class, or else the array."""
    frame = _as_frame(batch)
    if frame is None:
        return probabilities
    from river.utils.dataframe import to_native_frame

    return to_native_frame(dict(zip(classes, probabilities.T, strict=True)), like=frame)


def labels_like(batch: Events, labels: list[Any]) -> Any:
    """A series of the caller's library, or else an array."""
    frame = _as_frame(batch)
    if frame is None:
        return np.array(labels, dtype=object if len(set(map(type, labels))) > 1 else None)
    from river.utils.dataframe import to_native_series

    return to_native_series(labels, name=None, like=frame)
