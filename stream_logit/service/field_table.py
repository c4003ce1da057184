"""How each field is read, as a table for people."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from stream_logit.features.dates import CALENDAR
from stream_logit.features.schema import Role, Schema, folded
from stream_logit.features.type_votes import Kind
from stream_logit.persistence.archive import State

_MOST_LINES = 40
_FEWEST_VALUES = 30
_KINDS = {Kind.NUMBER: "number", Kind.TEXT: "categories", Kind.DATE: "date"}
_ROLES = {Role.CATEGORICAL: "categories", Role.TEXT: "words", Role.IGNORE: "ignored"}
_POSITION = re.compile(r"(?<=\.)\d+(?=\.|$)")
_ENCODED = re.compile(r"[A-Za-z0-9+/]+={1,2}|[\[{].*[\]}]", re.DOTALL)
_CODE_NAME = re.compile(r"(?:^|[^A-Za-z]|(?=[A-Z]))(?i:id|code|zip|postcode|mcc|bin|sku)s?$")
_ENVELOPES = {
    "payload": ("payload", "schema"),
    "payload.after": ("payload.after", "payload.op"),
    "after": ("after", "op"),
    "data": ("data", "specversion"),
}


def describe_fields(
    schema: Schema, events: Iterable[Mapping[str, Any]] = (), *, has_ids: bool = True
) -> list[State]:
    """Each field with how it is read, and any hint that these events' features give."""
    samples: dict[str, list[Any]] = defaultdict(list)
    for event in events:
        for name, value in event.items():
            if value is not None and value != []:
                samples[name].append(value)
    readings = {
        name: _ROLES.get(Role(option), option)
        for option, name in schema.named_fields()
        if option not in ("root", "cross") and (option != "id" or has_ids)
    }
    hints: dict[str, str | None] = {}
    if schema.time and (calendar := _calendar(schema, schema.time)):
        if not samples or any(f"{schema.time}.{part}" in samples for part in CALENDAR):
            readings[schema.time] += calendar
        else:
            hints[schema.time] = "has no dates; small numbers are read as seconds"
    named = set(map(folded, readings))
    for name in dict.fromkeys([*schema.types, *samples]):
        outer, _, part = name.rpartition(".")
        is_calendar = part in CALENDAR and (outer == schema.time or part in readings.get(outer, ""))
        if folded(name) in named or is_calendar or (":" in name and name not in schema.types):
            continue
        role, votes = schema.roles.of(name), schema.types.get(name)
        readings[name] = (
            _ROLES[role] if role in _ROLES else _KINDS[votes.kind if votes else Kind.TEXT]
        )
        if readings[name] == "date":
            readings[name] += _calendar(schema, name)
        elif not role:
            hints[name] = _hint(name, samples[name], has_ids)
    rows = {}
    for name, reading in (readings | dict.fromkeys(schema.cross, "cross")).items():
        is_position = reading == "number" and _POSITION.search(name)
        name = _POSITION.sub("*", name) if is_position else name
        reading = "numbers by position" if is_position else reading
        rows[name] = {"field": name, "read_as": reading, "hint": hints.get(name)}
    return list(rows.values())


def table_lines(rows: list[State]) -> list[str]:
    """Fields with a hint are the last to be left out."""
    kept = sorted(range(len(rows)), key=lambda place: not rows[place]["hint"])[:_MOST_LINES]
    cells = [("Field", "Read as", "")]
    cells += [(rows[i]["field"][:40], rows[i]["read_as"], rows[i]["hint"]) for i in sorted(kept)]
    first, second = (max(len(row[column]) for row in cells) for column in (0, 1))
    lines = [f"{a:<{first}}  {b:<{second}}  {hint or ''}".rstrip() for a, b, hint in cells]
    return lines + [f"and {len(rows) - len(kept):,} more"] * (len(rows) > len(kept))


def envelope_root(names: Iterable[str]) -> str | None:
    """Where the event is, if these are the fields of a well-known envelope."""
    present = set(names)
    roots = [root for root, marks in _ENVELOPES.items() if present.issuperset(marks)]
    return max(roots, key=len, default=None)


def _calendar(schema: Schema, name: str) -> str:
    parts = [p for p in CALENDAR if schema.roles.of(f"{name}.{p}") is not Role.IGNORE]
    return "".join(f", {part}" for part in parts) if schema.calendar else ""


def _hint(name: str, values: list[Any], has_ids: bool) -> str | None:
    if len(values) < _FEWEST_VALUES:
        return None
    advice = "if it never repeats, pass" if has_ids else "pass --id or"
    as_id = f"looks like an id; {advice} --ignore {name}"
    if all(isinstance(value, str) for value in values):
        distinct = set(values)
        if sum(bool(_ENCODED.fullmatch(value)) for value in distinct) > len(distinct) / 2:
            return "looks encoded, as base64 or JSON; have the producer send it plainly"
        is_varied = len(distinct) > len(values) / 4
        if is_varied and sum(len(value.split()) >= 3 for value in distinct) > len(distinct) / 2:
            return f"looks like free text; pass --text {name}"
        is_unique = len(distinct) > 0.95 * len(values)
        return as_id if is_unique else None
    if not all(isinstance(value, int | float) and value % 1 == 0 for value in values):
        return None
    numbers, is_named = sorted(set(values)), bool(_CODE_NAME.search(name))
    span = numbers[-1] - numbers[0]
    if len(numbers) == len(values) and (is_named or span < 1.5 * len(values)):
        return as_id
    # Codes have four digits or more, and repeat although most numbers in their range never occur.
    is_spread = numbers[0] >= 1000 and len(numbers) < min(len(values) / 2, span / 10)
    if len(numbers) > 2 and (is_named or (is_spread and any(n % 10 for n in numbers))):
        return f"looks like integer codes; if so, pass --categorical {name}"
    return None
