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
from stream_logit.streams.files.csv_numbers import take_numbers
from stream_logit.streams.files.splitting import BAD_QUOTES, GOOD, LOOSE_QUOTES, Records


class CsvRows:
    def __init__(self, layout: Layout, origin: str, decoder: EventDecoder) -> None:
        self.layout = layout
        self._origin = origin
        self._decoder = decoder
        self._names = choose_columns(layout.header, origin, decoder)
        self._is_number = np.zeros(len(layout.header), np.bool_)
        """The columns that had plain numbers last time. Only the speed depends on it."""

    def decode(self, records: Records, *, preview: bool) -> EventBatch:
        """The good records as a batch. Those that prove unreadable get a flaw."""
        body = self._good_rows(records)
        rows = np.flatnonzero(records.flaws == GOOD)
        decoder = TableDecoder(
            self._decoder, BatchBuilder(self._origin, records.lines[rows]), preview=preview
        )
        return decoder.decode(self._parse(body, len(rows)), lambda row: records[rows[row]])

    def _good_rows(self, records: Records) -> bytes:
        data, bounds = memoryview(records.data), records.bounds
        parts: list[bytes | memoryview] = []
        start = 0
        for index in np.flatnonzero(records.flaws):
            parts.append(data[start : bounds[index]])
            start = bounds[index + 1]
            if records.flaws[index] == LOOSE_QUOTES:
                requoted = self._requote(records[index])
                records.flaws[index] = GOOD if requoted else BAD_QUOTES
                parts.append(requoted)
        parts.append(data[start : bounds[-1]])
        body = b"".join(parts)
        return body if not body or body.endswith(b"\n") else body + b"\n"

    def _requote(self, record: bytes) -> bytes:
        """Polars takes only strict quoting, so a row such as `5" disk, "a,b"` is written anew."""
        separator, text = self.layout.separator, io.StringIO()
        with contextlib.suppress(csv.Error):
            (cells,) = csv.reader([record.decode()], delimiter=separator, skipinitialspace=True)
            if len(cells) == len(self.layout.header):
                csv.writer(text, delimiter=separator, quoting=csv.QUOTE_ALL).writerow(cells)
        return text.getvalue().encode()

    def _parse(self, body: bytes, count: int) -> list[pl.Series]:
        separator, is_number = self.layout.separator, self._is_number
        if taken := is_number.any() and take_numbers(body, count, separator, is_number):
            numbers = iter(taken[0])
            texts = iter(self._read(taken[1], len(is_number) - len(taken[0]) + 1))
            table = [
                pl.Series(next(numbers), nan_to_null=True) if fits else next(texts)
                for fits in is_number
            ]
            return [table[index].alias(name) for index, name in self._names.items()]
        table = self._read(body, len(is_number))
        columns = {index: table[index].alias(name) for index, name in self._names.items()}
        is_number[list(columns)] = list(map(self._is_plain, columns.values()))
        return list(columns.values())

    def _read(self, body: bytes, width: int) -> list[pl.Series]:
        separator, schema = self.layout.separator, {f"c{i}": pl.String for i in range(width)}
        # Polars guesses compression from the first bytes, so start with a harmless header.
        header = f"{separator.join(schema)}\n".encode()
        return pl.read_csv(header + body, separator=separator, schema=schema).get_columns()

    def _is_plain(self, column: pl.Series) -> bool:
        types, role = self._decoder.types, self._decoder.roles.of(column.name)
        is_number = types.plain.get(column.name) is Kind.NUMBER or role in (Role.WEIGHT, Role.TIME)
        if types.decimal == "," or not is_number or self._decoder.keeps(column.name):
            return False
        return column.cast(pl.Float64, strict=False).null_count() == column.null_count()
