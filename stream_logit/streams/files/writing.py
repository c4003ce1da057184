"""Rows as the bytes of a CSV or JSON Lines file."""

import csv
from pathlib import Path

import msgspec
import polars as pl

from stream_logit.errors import StreamLogitError
from stream_logit.streams import kept
from stream_logit.streams.files.formats import Format, extension, format_of

_FORMULA = r"^(\s*[=+@-]|[\t\r])"
_NUMBER = r"^[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


class JsonLines:
    has_header = False

    def encode(self, rows: pl.DataFrame, *, first: bool) -> bytes:
        return kept.json_lines(rows)

    def columns(self, first_line: bytes) -> list[str]:
        try:
            return list(msgspec.json.decode(first_line, type=dict))
        except msgspec.DecodeError, ValueError, RecursionError:
            return []


class Csv:
    has_header = True

    def __init__(self, separator: str) -> None:
        self._separator = separator

    def encode(self, rows: pl.DataFrame, *, first: bool) -> bytes:
        cells = pl.DataFrame([_as_cells(column) for column in rows])
        return cells.write_csv(include_header=first, separator=self._separator).encode()

    def columns(self, first_line: bytes) -> list[str]:
        line = first_line.decode("utf-8-sig", "replace")
        try:
            return next(csv.reader([line], delimiter=self._separator))
        except csv.Error:
            return []


def encoding_for(path: Path) -> Csv | JsonLines:
    match format_of(path):
        case Format.PARQUET:
            raise StreamLogitError(f"cannot append to Parquet; name {path} .csv or .jsonl instead")
        case Format.CSV:
            return Csv("\t" if extension(path) == ".tsv" else ",")
        case _:
            return JsonLines()


def _as_cells(column: pl.Series) -> pl.Series:
    """A struct becomes JSON in one cell, so the header stays fixed while its fields grow."""
    if column.dtype == pl.Struct:
        return column.struct.json_encode().set(column.is_null(), None)
    if column.dtype == pl.Binary:
        column = kept.as_text(column)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    if not (formula := text.str.contains(_FORMULA)).any():
        return text
    return ("'" + text).zip_with(formula & ~text.str.contains(_NUMBER), text).alias(column.name)
