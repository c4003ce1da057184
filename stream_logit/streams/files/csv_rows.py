"""Parses the rows of a CSV file into a batch."""

import contextlib
import csv
import io

import numpy as np
import polars as pl

from stream_logit.features.schema import Role
from stream_logit.features.type_votes import Kind
from stream_logit.streams.contract import EventBatch
from stream_logit.streams.decoding.batch_builder import BatchBuilder
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.decoding.table_decoder import TableDecoder
from stream_logit.streams.files.columns import choose_columns
from stream_logit.streams.files.csv_layout import Layout
from stream_logit.streams.files.splitting import BAD_QUOTES, GOOD, LOOSE_QUOTES, Records


class CsvRows:
    def __init__(self, layout: Layout, origin: str, decoder: EventDecoder) -> None:
        self.layout = layout
        self._origin = origin
        self._decoder = decoder
        self._names = choose_columns(layout.header, origin, decoder)
        self._keys = [f"c{index}" for index in range(len(layout.header))]
        # Polars guesses compression from the first bytes, so start with a harmless header.
        self._header = f"{layout.separator.join(self._keys)}\n".encode()
        self._plain_numbers: set[int] = set()
        """Columns that Polars could read as numbers last time. Only the speed depends on it."""

    def decode(self, records: Records, *, preview: bool) -> EventBatch:
        """The good records as a batch. Those that prove unreadable get a flaw."""
        body = self._good_rows(records)
        rows = np.flatnonzero(records.flaws == GOOD)
        decoder = TableDecoder(
            self._decoder, BatchBuilder(self._origin, records.lines[rows]), preview=preview
        )
        return decoder.decode(self._parse(body), lambda row: records[rows[row]])

    def _good_rows(self, records: Records) -> bytes:
        data, bounds = memoryview(records.data), records.bounds
        parts: list[bytes | memoryview] = [self._header]
        start = 0
        for index in np.flatnonzero(records.flaws):
            parts.append(data[start : bounds[index]])
            start = bounds[index + 1]
            if records.flaws[index] == LOOSE_QUOTES:
                requoted = self._requote(records[index])
                records.flaws[index] = GOOD if requoted else BAD_QUOTES
                parts.append(requoted)
        parts.append(data[start : bounds[-1]])
        return b"".join(parts)

    def _requote(self, record: bytes) -> bytes:
        """Polars takes only strict quoting, so a row such as `5" disk, "a,b"` is written anew."""
        separator, text = self.layout.separator, io.StringIO()
        with contextlib.suppress(csv.Error):
            (cells,) = csv.reader([record.decode()], delimiter=separator, skipinitialspace=True)
            if len(cells) == len(self._keys):
                csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL).writerow(cells)
        return text.getvalue().encode()

    def _parse(self, body: bytes) -> list[pl.Series]:
        if self._plain_numbers:
            with contextlib.suppress(pl.exceptions.ComputeError):
                return self._read(body, self._plain_numbers)
        columns = self._read(body, set())
        pairs = zip(self._names, columns, strict=True)
        self._plain_numbers = {index for index, column in pairs if self._is_plain(column)}
        return columns

    def _read(self, body: bytes, numbers: set[int]) -> list[pl.Series]:
        schema = {
            key: pl.Float64 if index in numbers else pl.String
            for index, key in enumerate(self._keys)
        }
        table = pl.read_csv(body, separator=self.layout.separator, schema=schema).get_columns()
        return [table[index].alias(name) for index, name in self._names.items()]

    def _is_plain(self, column: pl.Series) -> bool:
        types, role = self._decoder.types, self._decoder.roles.of(column.name)
        is_number = types.plain.get(column.name) is Kind.NUMBER or role in (Role.WEIGHT, Role.TIME)
        if types.decimal == "," or not is_number or self._decoder.keeps(column.name):
            return False
        return column.cast(pl.Float64, strict=False).null_count() == column.null_count()
