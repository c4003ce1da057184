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
from stream_logit.features.schema import folded, lineage
from stream_logit.persistence.archive import State
from stream_logit.streams.decoding.batch_builder import BatchBuilder
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.decoding.table_decoder import PREVIEW_ROWS, TableDecoder
from stream_logit.streams.files.chunks import Chunk
from stream_logit.streams.files.columns import choose_columns
from stream_logit.streams.files.inputs import replaced

SLICE_CELLS = 2_000_000


class ParquetReader:
    def __init__(
        self, path: Path, decoder: EventDecoder, resume: State | None, batch_bytes: int
    ) -> None:
        self._path, self._cells = path, min(SLICE_CELLS, batch_bytes // 8)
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
        return {"row": self._row, "digest": self._digest}

    def chunks(self) -> Iterator[Chunk]:
        size = 1 + self._cells // max(10, len(self._table.collect_schema()))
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
            lambda row: json.dumps(table.row(row, named=True), default=str).encode(),
        )
        self._row += table.height
        return Chunk(batch, self.state(), self._decoder.schema, self._row / self._rows)

    def _choose(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """The fields of structs become columns, unless they are to be read as envelopes."""
        dtypes = table.collect_schema()
        root = self._decoder.schema.root
        if root and any(
            dtypes[name] == pl.Struct for name in dtypes if folded(name) in lineage(root)
        ):
            return table
        columns: list[Any] = [
            (name.strip(), pl.nth(i), dtypes[name]) for i, name in enumerate(dtypes)
        ]
        header, cells = [], []
        while columns:
            name, column, dtype = columns.pop(0)
            if isinstance(dtype, pl.Struct):
                fields = enumerate(dtype.fields)
                columns[:0] = [(f"{name}.{f.name}", column.struct[i], f.dtype) for i, f in fields]
            else:
                header.append(name)
                cells.append(column.cast(pl.String) if dtype == pl.Null else column)
        names = choose_columns(header, self._path.name, self._decoder)
        return table.select(cells[index].alias(name) for index, name in names.items())

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise StreamLogitError(f"cannot read {self._path} as Parquet: {cause}") from None
