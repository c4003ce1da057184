"""Works out a CSV file's separator, header and decimal mark from its first lines."""

import contextlib
import csv
import io
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from stream_logit.errors import StreamLogitError
from stream_logit.features.schema import Role, Roles, Schema
from stream_logit.features.spelling import decimal_marks
from stream_logit.streams.decoding.table_decoder import PREVIEW_ROWS
from stream_logit.streams.files.formats import not_utf8

_SEPARATORS = "\t;|,"  # A tie goes to the first: a comma may be a decimal mark.
_MAX_TITLE_ROWS = 50

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]


class _Row(NamedTuple):
    cells: list[str]
    last_line: int


def find_layout(
    sample: bytes, origin: str, schema: Schema, separator: str | None, columns: Sequence[str]
) -> tuple[Layout, int] | None:
    """The layout and the number of lines up to the header's last, or None without a header."""
    readings = {mark: _rows(sample, mark, 2 * _MAX_TITLE_ROWS) for mark in separator or _SEPARATORS}
    if columns and any(readings.values()):
        return _given_layout(readings, origin, list(columns))
    roles = schema.roles
    best = max(readings, key=lambda mark: _fit(readings[mark], roles))
    if not (rows := readings[best]):
        return None
    if not any(_fit(rows, roles)):
        best = separator or ","
        rows = readings[best]
    header = _labelled_row(rows, roles) or _first_full_row(rows)
    is_known = any(roles.of(cell) or cell in schema.types for cell in header.cells)
    numbers = [bool(decimal_marks(cell)) for cell in header.cells if cell]
    if all(numbers) or (any(numbers) and not is_known):
        raise StreamLogitError(
            f"{origin} has no header: line {header.last_line} holds numbers, not column names; "
            "name the columns with --columns"
        )
    try:
        "".join(header.cells).encode()
    except UnicodeEncodeError:
        raise StreamLogitError(not_utf8(origin, header.last_line)) from None
    if header is not rows[0]:
        log.info("%s: the header is on line %d", origin, header.last_line)
    return Layout(best, header.cells), header.last_line


def _given_layout(
    readings: dict[str, list[_Row]], origin: str, columns: list[str]
) -> tuple[Layout, int]:
    fits = {
        mark: sum(len(row.cells) == len(columns) for row in readings[mark]) for mark in readings
    }
    best = max(fits, key=fits.__getitem__)
    if not fits[best]:
        width = max(len(rows[0].cells) for rows in readings.values() if rows)
        raise StreamLogitError(f"--columns has {len(columns)} names, and {origin} {width} columns")
    first = readings[best][0]
    return Layout(best, columns), first.last_line if first.cells == columns else 0


def find_decimal(body: bytes, layout: Layout, origin: str, schema: Schema) -> str | None:
    """The mark that most numbers show, or else the schema's."""
    numeric = [
        schema.roles.of(name) in (None, Role.WEIGHT, Role.TIME, Role.BASELINE)
        for name in layout.header
    ]
    rows = _rows(body, layout.separator, PREVIEW_ROWS)
    marks: Counter[str] = Counter()
    doubtful = None
    # A point in a file separated by commas or tabs needs no evidence.
    suspect = ",." if layout.separator == ";" else ","
    has_commas = (b'"' if layout.separator == "," else b",") in body  # within cells, perhaps
    for index in (index for index, name in enumerate(layout.header) if name and numeric[index]):
        cells = [row.cells[index] for row in rows if len(row.cells) == len(numeric)]
        readings = {cell: decimal_marks(cell) for cell in cells if cell}
        if 2 * sum(map(bool, readings.values())) > len(readings):
            marks.update(found for found in readings.values() if len(found) == 1)
            for cell, found in readings.items():
                if len(found) == 2 and any(mark in cell for mark in suspect):
                    doubtful = doubtful or (cell, layout.header[index])
        if marks and not has_commas:
            break
    if marks:
        return "," if marks[","] > marks["."] else "."
    if doubtful and not schema.decimal:
        raise StreamLogitError(
            f"{origin}: {doubtful[0]!r} in column {doubtful[1]!r} may have a decimal mark or a "
            "thousands separator; name the decimal mark with --decimal"
        )
    return schema.decimal


def _rows(sample: bytes, separator: str, limit: int) -> list[_Row]:
    """The first rows that are not blank."""
    text = io.TextIOWrapper(io.BytesIO(sample), "utf-8", "surrogateescape", newline="\n")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    rows: list[_Row] = []
    while len(rows) < limit:
        with contextlib.suppress(csv.Error):  # The row is reported when its turn comes.
            if (cells := next(reader, None)) is None:
                break
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(_Row(cells, reader.line_num))
    return rows


def _fit(rows: list[_Row], roles: Roles) -> tuple[bool, int]:
    """Whether a separator reveals the label's column, and how many rows it splits alike."""
    widths = Counter(len(row.cells) for row in rows)
    width, count = max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))
    return _labelled_row(rows, roles) is not None, count if width > 1 else 0


def _labelled_row(rows: list[_Row], roles: Roles) -> _Row | None:
    """The widest early row that names the label, unless it comes after the header."""
    named = [
        row
        for row in islice(rows, _MAX_TITLE_ROWS)
        if len(row.cells) > 1 and Role.LABEL in map(roles.of, row.cells)
    ]
    widest = max(named, key=lambda row: len(row.cells), default=None)
    if widest and widest is not rows[0]:
        first = _first_full_row(rows)
        if first.last_line < widest.last_line and any(map(decimal_marks, widest.cells)):
            return None
    return widest


def _first_full_row(rows: list[_Row]) -> _Row:
    """A title is narrower than the rows below it, or padded with empty cells."""
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    filled = [sum(map(bool, row.cells)) for row in rows]
    full = (
        index
        for index, row in enumerate(rows)
        if len(row.cells) >= width and 2 * filled[index] > max(filled)
    )
    index = next(full, 0)
    is_data = any(map(decimal_marks, rows[index].cells))  # Then the header has another width.
    return rows[index - 1 if index and is_data else index]
