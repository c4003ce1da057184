"""Turns a table into a batch of events.

Plain numbers and times are read by the column, and any other cell as a value in JSON is.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import msgspec
import numpy as np
import polars as pl

from stream_logit.arrays import Floats
from stream_logit.errors import StreamLogitError
from stream_logit.features.batch_reading import about
from stream_logit.features.field_types import ORDER_IN_DOUBT, Rows
from stream_logit.features.frames import Cells, Table
from stream_logit.features.names import Name
from stream_logit.features.schema import Role
from stream_logit.features.spelling import (
    MISSING,
    NEVER_A_CATEGORY,
    WHOLE_NUMBER,
    ZERO_DECIMALS,
    as_text,
)
from stream_logit.features.type_votes import Kind, Look, Votes, look_of
from stream_logit.features.values import as_plain
from stream_logit.streams.contract import EventBatch, Reason
from stream_logit.streams.decoding.batch_builder import BatchBuilder
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.decoding.iso_times import read_iso_times

PREVIEW_ROWS = 1000

_JSON_NUMBER = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?$"
_SMALL_NUMBER = r"^-?(0|[1-9][0-9]{0,3})(\.[0-9]{1,20})?$"


class TableDecoder:
    """Decodes one table. With `preview`, all its rows vote before the first is read."""

    def __init__(self, decoder: EventDecoder, builder: BatchBuilder, *, preview: bool) -> None:
        self._decoder, self._builder, self._preview = decoder, builder, preview
        self._schema, self._types = decoder.schema, decoder.types

    def decode(self, table: list[pl.Series], record_of: Callable[[int], bytes]) -> EventBatch:
        decoder, builder = self._decoder, self._builder
        features: list[pl.Series] = []
        are_ready = list(map(self._is_ready, table))
        others = [column for column, is_ready in zip(table, are_ready, strict=True) if not is_ready]
        for column in others:
            self._look_at(column)
        if any(map(self._holds_objects, others)):
            builder.has_fixed_fields = True
            return decoder.decode_objects(pl.DataFrame(table).to_dicts(), builder, record_of)
        if decoder.keep:
            kept = [self._as_written(column) for column in table if decoder.keeps(column.name)]
            decoder.set_kept(pl.DataFrame(kept).to_dicts() or [{}] * builder.size, builder)
        labels = pl.repeat(None, builder.size, dtype=pl.String, eager=True)
        for column, is_ready in zip(table, are_ready, strict=True):
            decoder.note(name := column.name)
            match decoder.roles.of(name):
                case None if is_ready:
                    features.append(column)
                case Role.LABEL:
                    labels = column
                case Role.ID:
                    builder.ids = _ids(column)
                case Role.WEIGHT:
                    refuse = partial(builder.refuse, Reason.BAD_WEIGHT, column.name)
                    read = partial(self._types.read_numbers, on_error=refuse)
                    builder.set_weights(self._numbers(column, read).to_numpy())
                case Role.BASELINE:
                    odd = partial(builder.odd, column.name)
                    given = self._numbers(column, partial(self._types.read_numbers, on_error=odd))
                    builder.set_baselines(column.name, given.to_numpy())
                case Role.IGNORE:
                    continue
                case Role.TIME:
                    decoder.read_times(self._times(column), builder)
                case _:
                    features += self._features(column)
        self._types.first_rows.clear()
        batch = builder.finish(self._events(features), self._labels(labels), record_of)
        if isinstance(batch.events, pl.DataFrame):
            batch.table = _as_table(batch.events)
        return batch

    def _is_ready(self, column: pl.Series) -> bool:
        """Whether it has finite numbers, in a field that is known to hold those."""
        is_number = self._types.plain.get(column.name) is Kind.NUMBER
        return is_number and isinstance(column.dtype, pl.Float64) and math.isfinite(column.sum())

    def _as_written(self, column: pl.Series) -> pl.Series:
        """The cells of a field of numbers are numbers in JSON, with the digits that they have."""
        name, votes = column.name, self._types.votes.get(column.name, Votes())
        role = self._decoder.roles.of(name)
        is_number = role in (Role.WEIGHT, Role.BASELINE) if role else votes.kind is Kind.NUMBER
        if column.dtype != pl.String or not is_number:
            return column
        pairs = zip(column, column.str.contains(_JSON_NUMBER), strict=True)
        return pl.Series(name, [msgspec.Raw(c) if fits else c for c, fits in pairs], pl.Object)

    def _holds_objects(self, column: pl.Series) -> bool:
        """Or lists. A column of nothing but null objects has no such type."""
        is_object = column.name in self._types.inner and column.name not in self._types.votes
        return column.dtype.is_nested() or (is_object and column.null_count() == len(column))

    def _look_at(self, column: pl.Series) -> None:
        """What a column's own type, or a look ahead, says of its field."""
        name, types, dtype = column.name, self._types, column.dtype
        if self._decoder.roles.of(name) not in (None, Role.TIME):
            return
        if dtype in (pl.Categorical, pl.Enum):
            types.suggest(name, Kind.TEXT)
        elif dtype in (pl.Date, pl.Datetime):
            types.suggest(name, Kind.DATE)
        elif (dtype.is_numeric() or dtype == pl.Boolean) and not self._decoder.roles.of(name):
            types.suggest(name, Kind.NUMBER)
        elif dtype == pl.String and self._preview:
            is_plain = column.str.contains(_SMALL_NUMBER).all()  # Such floats vote as their text.
            cells = (column.cast(pl.Float64) if is_plain else column).drop_nulls().to_list()
            types.preview(name, cells)
            if types.votes.get(name, Votes()).order_in_doubt:
                doubtful = next((c for c in cells if look_of(c) is Look.EITHER_FIRST), "it")
                raise StreamLogitError(about(name, f"{doubtful!r} {ORDER_IN_DOUBT}"))

    def _features(self, column: pl.Series) -> Iterator[pl.Series]:
        name, types, builder = column.name, self._types, self._builder
        role, votes = self._decoder.roles.of(name), types.votes.get(name, Votes())
        # The rows of a look ahead have voted already.
        is_known = not role and (votes.settled or (self._preview and column.dtype == pl.String))
        is_text = role is Role.CATEGORICAL or (is_known and votes.kind is Kind.TEXT)
        if column.dtype in (pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
        if column.dtype == pl.String and (self._schema.verbatim or not is_text):
            column = column.str.strip_chars()
            if self._schema.verbatim or not is_known:
                column = _without(column, NEVER_A_CATEGORY)
        if is_text and column.dtype == pl.String and not (role and self._schema.verbatim):
            changes = types.respelled(column.unique().drop_nulls().to_list())
            yield column.replace(changes) if changes else column
        elif is_known and not is_text:
            read = partial(types.read_settled, votes, on_error=partial(builder.odd, name))
            yield (numbers := self._numbers(column, read))
            if votes.kind is Kind.DATE:
                for part, categories in self._decoder.calendar(name, numbers.to_numpy()):
                    yield pl.Series(part, categories, pl.String)
        else:
            rows, values = _cells(column)
            for feature, results in self._decoder.read_scalars(name, rows, values, builder):
                cells = [None] * builder.size
                for row, result in zip(rows, results, strict=True):
                    cells[row] = result
                yield _series(feature, cells)

    def _times(self, column: pl.Series) -> list[Any]:
        numbers = self._plain_numbers(column)
        is_plain = numbers.null_count() == column.null_count()
        return (numbers.fill_nan(None) if is_plain else column.cast(pl.String)).to_list()

    def _numbers(self, column: pl.Series, read: Callable[[Rows, list[Any]], Any]) -> pl.Series:
        """`read` gets the cells that are not plainly finite numbers."""
        numbers = self._plain_numbers(column)
        if numbers.null_count() == column.null_count() and math.isfinite(numbers.sum()):
            return numbers
        is_plain = numbers.is_finite().fill_null(False)
        others = column.zip_with(~is_plain, column.clear(len(column)))
        rows, values = _cells(_without(others, MISSING) if column.dtype == pl.String else others)
        numbers = numbers.set(~is_plain, None)
        if not rows:
            return numbers
        return numbers.scatter(rows, pl.Series(np.array(read(rows, values), float)).fill_nan(None))

    def _plain_numbers(self, column: pl.Series) -> pl.Series:
        if column.dtype in (pl.Date, pl.Datetime):
            # Polars multiplies by the reciprocal, which rounds differently from a date in text.
            return pl.Series(column.name, column.dt.epoch("us").to_numpy() / 1e6, nan_to_null=True)
        votes = self._types.votes.get(column.name, Votes())
        if column.dtype == pl.String and votes.settled and votes.kind is Kind.DATE:
            return read_iso_times(column)
        if column.dtype == pl.String and self._types.decimal == ",":
            column = column.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean):
            return column.cast(pl.Float64, strict=False)
        cells = [cell if isinstance(cell, float) else None for cell in map(as_plain, column)]
        return pl.Series(column.name, cells, pl.Float64)

    def _events(self, features: list[pl.Series]) -> pl.DataFrame | list[dict[str, Any]]:
        builder = self._builder
        columns = {column.name: column for column in features}
        if not columns:
            return [{} for _ in range(builder.size)]
        if (time := self._schema.time) and builder.times is not None:
            is_bare = np.logical_and.reduce([column.is_null().to_numpy() for column in features])
            for name, categories in self._decoder.calendar(
                time, np.where(is_bare, np.nan, builder.times)
            ):
                columns[name] = pl.Series(name, categories, pl.String)
        fields = {}
        for name in self._decoder.crossed_fields(columns):
            cells = enumerate(columns[name].to_list())
            fields[name] = {row: cell for row, cell in cells if cell is not None}
        for name, crossed in self._decoder.cross(fields, builder).items():
            columns[name] = _series(name, list(map(crossed.get, range(builder.size))))
        return pl.DataFrame(columns)

    def _labels(self, column: pl.Series) -> Any:
        column = column.cast(pl.String).fill_null("")
        spellings, labels, faults = column.head(PREVIEW_ROWS).unique(), [], {}
        codes = column.cast(pl.Enum(spellings), strict=False)
        if codes.has_nulls():
            spellings = column.unique()
            codes = column.cast(pl.Enum(spellings))
        for spelling in spellings:
            try:
                labels.append(self._decoder.read_label(spelling.strip()))
            except ValueError as error:
                labels.append(None)
                faults[spelling] = about(column.name, error)
        if faults:
            rows = column.is_in(list(faults)).arg_true()
            for row, spelling in zip(rows, column.gather(rows), strict=True):
                self._builder.reject([row], Reason.BAD_LABEL, faults[spelling])
        places = codes.to_physical().to_numpy()
        if self._decoder.multiclass:
            return np.array(labels, object)[places].tolist()
        return np.array(labels, np.float64)[places]


def _as_table(features: pl.DataFrame) -> Table:
    numbers: dict[Name, Floats] = {}
    others: dict[Name, Cells] = {}
    for column in features.get_columns():
        match column.dtype:
            case pl.Float64():
                numbers[column.name] = column.to_numpy()
            case pl.String():
                others[column.name] = Cells.of_polars_text(column)
            case _:
                others[column.name] = Cells.of(column.to_list())
    return Table(features.height, [*numbers], [*numbers.values()], others)


def _cells(column: pl.Series) -> tuple[list[int], list[Any]]:
    """The rows that have a value, and those values."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
    values = column.drop_nulls().to_list()
    plain = values if column.dtype == pl.String else list(map(as_plain, values))
    return column.is_not_null().arg_true().to_list(), plain


def _series(name: str, cells: list[Any]) -> pl.Series:
    """Bags stay Python's lists, as the model reads those."""
    held = set(map(type, cells)) - {type(None)}
    if held.isdisjoint((str, list)):
        return pl.Series(name, np.array(cells, np.float64), nan_to_null=True)
    return pl.Series(name, cells, pl.String if held == {str} else pl.Object)


def _ids(column: pl.Series) -> pl.Series:
    """`as_text` for a whole column."""
    if not (column.dtype == pl.String or column.dtype.is_integer()):
        values = map(as_plain, column.to_list())
        return pl.Series("id", [None if v is None else as_text(v) for v in values], pl.String)
    column = _without(column.cast(pl.String).str.strip_chars(), NEVER_A_CATEGORY).alias("id")
    if column.str.contains_any(ZERO_DECIMALS).any():
        return column.str.replace(WHOLE_NUMBER, "${1}")
    return column


def _without(column: pl.Series, markers: frozenset[str]) -> pl.Series:
    """Make the cells null that spell one of the markers."""
    short = column.filter(column.str.len_bytes() <= max(map(len, markers))).unique()
    found = short.filter(short.str.to_lowercase().is_in(list(markers))).to_list()
    return column.set(column.is_in(found), None) if found else column
