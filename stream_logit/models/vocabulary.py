"""Feature names, and the column that each one owns."""

import copy
import zlib
from array import array
from typing import Self

from stream_logit.models.archive import State
from stream_logit.models.kernels.state import FIRST_FIELD, INTERCEPT, NUMBERS

Name = str | int

INTERCEPT_NAME = "(intercept)"
NAMED_COLUMNS = 250_000
RESERVED_FOR_NUMBERS = 10_000
SHARED_COLUMNS = 2**18
LONGEST_NAME = 256


def category_name(field: Name, value: str) -> str:
    return f"{field}=" + value  # Formatting would spell out a string enum's class.


def missing_name(field: Name) -> str:
    return category_name(field, "(missing)")


def name_order(name: Name) -> tuple[int, str, bool]:
    """A total order that puts 2 before 10, and x2 before x10."""
    return len(str(name)), str(name), isinstance(name, str)


class Vocabulary:
    """Columns are handed out in turn and never reused. Column 0 is the intercept.

    Memory is bounded by one rule: a name that is too long, or that comes after the named columns
    have run out, takes the shared column given by its CRC-32.
    """

    def __init__(self) -> None:
        self.names: list[Name] = [INTERCEPT_NAME]
        self.is_numeric = [False]
        self.field_of = [0]
        self.groups = array("i", [INTERCEPT])
        """Whose prior each column has: that of the numbers, or its field's."""
        self.fields = [""]
        """The fields that have categories. The unseen ones of field i have the column -2 - i."""
        self.columns: dict[Name, int] = {}
        self._field_numbers: dict[str, int] = {}
        self._named = 0

    def __len__(self) -> int:
        return len(self.names)

    def field_number(self, field: str) -> int:
        return self._field_numbers.get(field, 0)

    def find(self, name: Name, field: str | None) -> int:
        """The column of a number, whose `field` is None, or of a category. Negative if new."""
        column = self.columns.get(name)
        if column is None and self._must_share(name, field):
            column = self.columns.get(_shared_name(name))
        return column or -(NUMBERS if field is None else FIRST_FIELD + self.field_number(field))

    def add(self, name: Name, field: str | None) -> int:
        """Like `find`, but a new name gets a column."""
        if column := self.columns.get(name):
            return column
        if self._must_share(name, field):
            shared = _shared_name(name)
            return self.columns.get(shared) or self._append(shared, False, 0)
        if field is not None and field not in self._field_numbers:
            self._field_numbers[field] = len(self.fields)
            self.fields.append(field)
        return self._append(name, field is None, 0 if field is None else self.field_number(field))

    def field(self, column: int) -> str | None:
        """The field of a named category."""
        return self.fields[self.field_of[column]] if self.field_of[column] else None

    def adopt(self, name: Name, field: str | None, is_numeric: bool) -> int:
        """The counterpart of another vocabulary's column."""
        if field is None and not is_numeric:
            return self.columns.get(name) or self._append(name, False, 0)
        return self.add(name, field)

    def truncate(self, size: int) -> None:
        """Take back the latest columns."""
        while len(self) > size:
            del self.columns[self.names.pop()], self.groups[-1]
            self._named -= self.is_numeric.pop() | bool(self.field_of.pop())
        for _ in range(max(self.field_of) + 1, len(self.fields)):
            del self._field_numbers[self.fields.pop()]

    def copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin).update({key: copy.copy(value) for key, value in vars(self).items()})
        return twin

    def to_state(self) -> State:
        return {key: getattr(self, key) for key in ("names", "is_numeric", "field_of", "fields")}

    @classmethod
    def from_state(cls, state: State) -> Self:
        self = cls()
        self.fields = list(state["fields"])
        self._field_numbers = {field: i for i, field in enumerate(self.fields) if i}
        entries = zip(state["names"], state["is_numeric"], state["field_of"], strict=True)
        for entry in list(entries)[1:]:
            self._append(*entry)
        return self

    def _must_share(self, name: Name, field: str | None) -> bool:
        room = NAMED_COLUMNS + (RESERVED_FOR_NUMBERS if field is None else 0)
        return self._named >= room or (isinstance(name, str) and len(name) > LONGEST_NAME)

    def _append(self, name: Name, is_numeric: bool, field_number: int) -> int:
        self._named += is_numeric or field_number > 0
        self.names.append(name)
        self.is_numeric.append(is_numeric)
        self.field_of.append(field_number)
        self.groups.append(NUMBERS if is_numeric else FIRST_FIELD + field_number)
        self.columns[name] = column = len(self.names) - 1
        return column


def _shared_name(name: Name) -> str:
    return f"(shared {zlib.crc32(str(name).encode('utf-8', 'surrogatepass')) % SHARED_COLUMNS})"
