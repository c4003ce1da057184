"""Reads a Parquet file in slices. Offsets are row numbers, from 1."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stream_logit.errors import StreamLogitError
from stream_logit.persistence.archive import State
from stream_logit.streams.decoding.batch_builder import BatchBuilder
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.decoding.roles import Role
from stream_logit.streams.decoding.table_decoder import PREVIEW_ROWS, TableDecoder
from stream_logit.streams.files.chunks import Chunk
from stream_logit.streams.files.columns import choose_columns
from stream_logit.streams.files.inputs import replaced

SLICE_CELLS = 2_000_000


class ParquetReader:
    def __init__(self, path: Path, decoder: EventDecoder, resume: State | None) -> None:
        self._path = path
        self._decoder = decoder
        # Held open, so that every slice comes from one file even if the name moves to another.
        self._file = path.open("rb")
        try:
            self._digest = hashlib.file_digest(self._file, "sha256").hexdigest()
            self._file.seek(0)
            self._row = resume["row"] if resume else 0
            if resume and self._row and resume["digest"] != self._digest:
                raise replaced(path)
            with self._reading():
                self._table = self._choose(pl.scan_parquet(self._file))
                self._rows = self._table.select(pl.len()).collect().item()
        except BaseException:
            self.close()
            raise

    def state(self) -> State:
        return {"row": self._row, "digest": self._digest, "decoder": self._decoder.state()}

    def chunks(self) -> Iterator[Chunk]:
        size = 1 + SLICE_CELLS // max(10, len(self._table.collect_schema()))
        while self._row < self._rows:
            preview = self._row == 0
            with self._reading():
                table = self._table.slice(self._row, PREVIEW_ROWS if preview else size).collect()
            yield self._decode(table, preview)

    def close(self) -> None:
        self._file.close()

    def _decode(self, table: pl.DataFrame, preview: bool) -> Chunk:
        builder = BatchBuilder(self._path.name, self._row + 1 + np.arange(table.height))
        batch = TableDecoder(self._decoder, builder, preview=preview).decode(
            table.get_columns(),
            table.height,
            lambda row: json.dumps(table.row(row, named=True), default=str).encode(),
        )
        self._row += table.height
        return Chunk(batch, self.state(), self._row / self._rows)

    def _choose(self, table: pl.LazyFrame) -> pl.LazyFrame:
        columns = [
            column
            for index, (name, dtype) in enumerate(table.collect_schema().items())
            for column in self._flatten(name.strip(), pl.nth(index), dtype)
        ]
        header = [name for name, _, _ in columns]
        names = choose_columns(header, self._path.name, self._decoder.roles)
        return table.select(
            self._simplify(*columns[index]).alias(name) for index, name in names.items()
        )

    def _flatten(
        self, name: str, column: pl.Expr, dtype: Any
    ) -> Iterator[tuple[str, pl.Expr, Any]]:
        if dtype == pl.Struct and self._decoder.roles.of(name) is not Role.IGNORE:
            for index, field in enumerate(dtype.fields):
                yield from self._flatten(f"{name}.{field.name}", column.struct[index], field.dtype)
        else:
            yield name, column, dtype

    def _simplify(self, name: str, column: pl.Expr, dtype: Any) -> pl.Expr:
        """Convert to numbers, booleans, text, or lists of text."""
        role = self._decoder.roles.of(name)
        if dtype in (pl.Date, pl.Datetime):
            return _seconds(column.dt.epoch("us"))
        if dtype in (pl.Duration, pl.Time):
            return _seconds(column.cast(pl.Duration("us")).cast(pl.Int64))
        if dtype in (pl.Categorical, pl.Enum):
            text = column.cast(pl.String)
            return text if role else text.cast(pl.Categorical)
        if dtype.is_numeric() or dtype in (pl.Boolean, pl.String):
            return column
        if dtype == pl.Null:
            return column.cast(pl.String)
        if dtype in (pl.List, pl.Array):
            texts = dtype.inner in (pl.String, pl.Categorical, pl.Enum, pl.Null)
            if role is Role.CATEGORICAL or (texts and role is None):
                return column.cast(pl.List(pl.String))
        raise StreamLogitError(
            f"column {name!r} of {self._path} has the type {dtype}; leave it out with --ignore"
        )

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise StreamLogitError(f"cannot read {self._path} as Parquet: {cause}") from None


def _seconds(microseconds: pl.Expr) -> pl.Expr:
    # Polars multiplies by the reciprocal, which rounds differently from a date read as text.
    return microseconds.map_batches(
        lambda column: pl.Series(column.to_numpy() / 1e6, nan_to_null=True),
        pl.Float64,
        is_elementwise=True,
    )
