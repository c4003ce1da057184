"""Turns the rows of a table into events, a column at a time.

Polars reads the plain numbers. Any other cell goes through the same code as a JSON string.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from stream_logit.errors import StreamLogitError
from stream_logit.streams.contract import EventBatch, Reason
from stream_logit.streams.decoding.batch_builder import BatchBuilder, about
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.decoding.field_types import NOT_FINITE, ORDER_IN_DOUBT
from stream_logit.streams.decoding.roles import Role
from stream_logit.streams.decoding.spelling import (
    MISSING,
    NEVER_A_CATEGORY,
    WHOLE_NUMBER,
    ZERO_DECIMALS,
    as_text,
)
from stream_logit.streams.decoding.type_votes import Kind, Look, look_of

PREVIEW_ROWS = 1000


class TableDecoder:
    """Decodes one table. With `preview`, all its rows vote before the first is read."""

    def __init__(self, decoder: EventDecoder, builder: BatchBuilder, *, preview: bool) -> None:
        self._decoder = decoder
        self._types = decoder.types
        self._draft = builder
        self._preview = preview

    def decode(
        self, table: list[pl.Series], height: int, record_of: Callable[[int], bytes]
    ) -> EventBatch:
        self._decoder.note_fields([column.name for column in table])
        builder, features = self._draft, []
        labels = pl.repeat(None, height, dtype=pl.String, eager=True)
        for column in table:
            role = self._decoder.roles.of(column.name)
            if column.dtype == pl.String and role is not Role.LABEL:
                column = column.str.strip_chars()
            match role:
                case None:
                    features.append(self._feature(column))
                case Role.CATEGORICAL:
                    features.append(_as_text(column))
                case Role.LABEL:
                    labels = column
                case Role.ID:
                    builder.ids = _as_text(column).alias("id")
                case Role.WEIGHT:
                    weights = self._numbers(column, self._types.read_number, Reason.BAD_WEIGHT)
                    builder.set_weights(weights.to_numpy())
                case Role.TIME:
                    builder.set_times(self._times(column).to_numpy())
        return builder.finish(_events(features, height), self._labels(labels), record_of)

    def _feature(self, column: pl.Series) -> pl.Series:
        name, types = column.name, self._types
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            types.declare(name, Kind.NUMBER)
            return column if column.dtype == pl.Boolean else self._finite(column, Reason.BAD_VALUE)
        if column.dtype == pl.Categorical:
            types.declare(name, Kind.TEXT)
            return column.cast(pl.String)
        if column.dtype != pl.String:
            return column
        column = _without(column, NEVER_A_CATEGORY)
        is_voting = self._needs_votes(column)
        read = partial(types.read, name, vote=is_voting)
        if is_voting or not any(types.votes(name)):
            return self._one_by_one(column, read, Reason.BAD_VALUE)
        if types.votes(name).kind is Kind.TEXT:
            return column
        return self._numbers(column, read, Reason.BAD_VALUE)

    def _times(self, column: pl.Series) -> pl.Series:
        is_voting = column.dtype == pl.String and self._needs_votes(column)
        read = partial(self._types.read_moment, column.name, vote=is_voting)
        read_column = self._one_by_one if is_voting else self._numbers
        return read_column(column, read, Reason.BAD_TIME)

    def _needs_votes(self, column: pl.Series) -> bool:
        """Whether the column's cells still have to vote as they are read."""
        if not self._preview:
            return self._types.takes_votes(column.name)
        cells = column.drop_nulls().to_list()
        self._types.preview(column.name, cells)
        if self._types.votes(column.name).order_in_doubt:
            doubtful = next((cell for cell in cells if look_of(cell) is Look.EITHER_FIRST), "it")
            raise StreamLogitError(about(column.name, f"{doubtful!r} {ORDER_IN_DOUBT}"))
        return False

    def _one_by_one(
        self, column: pl.Series, read: Callable[[str], Any], reason: Reason
    ) -> pl.Series:
        """For a column whose type may change from one row to the next."""
        if self._types.votes(column.name).kind is Kind.NUMBER and _all_missing(column):
            return pl.repeat(None, len(column), dtype=pl.Float64, eager=True).alias(column.name)
        rows, values = self._read_cells(column, read, reason)
        cells = np.full(len(column), None)
        cells[rows] = values
        held = set(map(type, values))
        dtype = pl.Float64 if str not in held else pl.Object if float in held else pl.String
        return pl.Series(column.name, cells.tolist(), dtype)

    def _numbers(self, column: pl.Series, read: Callable[[str], Any], reason: Reason) -> pl.Series:
        if column.dtype != pl.String:
            return self._finite(column, reason)
        plain = column
        if self._types.decimal == ",":
            plain = column.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
        numbers = plain.cast(pl.Float64, strict=False)
        if numbers.null_count() > column.null_count():
            others = _without(column.set(numbers.is_not_null(), None), MISSING)
            rows, values = self._read_cells(others, read, reason)
            if rows:
                numbers = numbers.scatter(rows, pl.Series(values, dtype=pl.Float64))
        return self._finite(numbers, reason)

    def _read_cells(
        self, column: pl.Series, read: Callable[[str], Any], reason: Reason
    ) -> tuple[list[int], list[Any]]:
        rows = column.is_not_null().arg_true().to_list()
        cells = zip(rows, column.drop_nulls().to_list(), strict=True)
        return rows, self._draft.read_each(read, cells, reason, column.name)

    def _finite(self, column: pl.Series, reason: Reason) -> pl.Series:
        numbers = column.cast(pl.Float64)
        if math.isfinite(numbers.sum()):
            return numbers
        infinite = numbers.is_infinite().arg_true()
        self._draft.reject(infinite, reason, about(column.name, NOT_FINITE))
        return numbers.fill_nan(None)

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
                self._draft.reject([row], Reason.BAD_LABEL, faults[spelling])
        places = codes.to_physical().to_numpy()
        if self._decoder.fields.multiclass:
            return np.array(labels, object)[places].tolist()
        return np.array(labels, np.float64)[places]


def _as_text(column: pl.Series) -> pl.Series:
    """`as_text` for a whole column."""
    if column.dtype == pl.List:
        return column.cast(pl.List(pl.String))
    if column.dtype.is_float():
        texts = [None if value is None else as_text(value) for value in column.fill_nan(None)]
        return pl.Series(column.name, texts, pl.String)
    column = _without(column.cast(pl.String), NEVER_A_CATEGORY)
    if column.str.contains_any(ZERO_DECIMALS).any():
        return column.str.replace(WHOLE_NUMBER, "${1}")
    return column


def _without(column: pl.Series, markers: frozenset[str]) -> pl.Series:
    """Make the cells null that spell one of the markers."""
    short = column.filter(column.str.len_bytes() <= max(map(len, markers))).unique()
    found = short.filter(short.str.to_lowercase().is_in(list(markers))).to_list()
    return column.set(column.is_in(found), None) if found else column


def _all_missing(column: pl.Series) -> bool:
    return _without(column, MISSING).null_count() == len(column)


def _events(features: list[pl.Series], height: int) -> pl.DataFrame | list[dict[str, Any]]:
    if not features:
        return [{} for _ in range(height)]
    frame = pl.DataFrame(features)
    return frame.to_dicts() if pl.Object in frame.dtypes else frame
