"""What reading a batch of raw events finds besides features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.features.columns import Column
from stream_logit.features.schema import Role
from stream_logit.features.values import as_plain


@dataclass
class Reading:
    size: int
    has_fixed_fields: bool = False
    """As in a table, where a late label has null for each feature."""
    roles: dict[Role, list[Any]] = field(default_factory=dict)
    """The raw labels, ids and weights."""
    times: Floats | None = None
    odd_values: list[tuple[int, str, str]] = field(default_factory=list)
    """The row, the field and the detail of each value that did not fit, and is read as missing."""
    errors: dict[int, tuple[str, str]] = field(default_factory=dict)
    """The reason and the detail for each row that cannot be used."""
    has_more: Sequence[bool] = ()
    """Whether each event has features besides those that it is read with."""

    def add(self, part: Reading, rows: list[int]) -> None:
        """What was read of some of the rows."""
        for role, values in part.roles.items():
            self.set_aside(role, Column(values, rows, values))
        if self.times is not None and part.times is not None:
            self.times[rows] = np.fmin(self.times[rows], part.times)
        self.odd_values += [(rows[row], name, detail) for row, name, detail in part.odd_values]
        for row, error in part.errors.items():
            self.errors.setdefault(rows[row], error)

    def odd(self, name: str, row: int, detail: str) -> None:
        self.odd_values.append((row, name, detail))

    def refuse(self, reason: str, name: str, row: int, problem: object) -> None:
        """The first fault found in a row is the one reported."""
        self.errors.setdefault(row, (reason, about(name, problem) if name else str(problem)))

    def set_aside(self, role: Role, column: Column) -> None:
        if role is Role.IGNORE:
            return
        if not {str, int, bool, type(None)}.issuperset(map(type, column.values)):
            column = column._replace(values=list(map(as_plain, column.values)))
        if role not in self.roles and column.rows == range(self.size):
            self.roles[role] = column.values
            return
        kept = self.roles.setdefault(role, [None] * self.size)
        for row, value in zip(column.rows, column.values, strict=True):
            if value is not None:
                kept[row] = value


def about(name: str, problem: object) -> str:
    return f"field {name[:80]!r}: {problem}"
