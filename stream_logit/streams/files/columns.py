"""Chooses which columns of a table to read, and under which names."""

import logging
import re

from stream_logit.errors import StreamLogitError
from stream_logit.features.schema import LIST_ROLES, Role, Schema, folded, lineage
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.decoding.missing_fields import never_seen, no_label

_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")

log = logging.getLogger(__name__)


def choose_columns(header: list[str], origin: str, decoder: EventDecoder) -> dict[int, str]:
    """Unique names by position, without row indexes, ignored columns and those outside the root."""
    inside = {i: own for i, name in enumerate(header) if (own := decoder.name_in_root(name))}
    names = inside or dict(enumerate(header))
    header = list(names.values())
    _check_header(header, origin, decoder)
    chosen: dict[int, str] = {}
    taken = set(header)
    seen: set[str] = set()
    for index, name in names.items():
        role = decoder.roles.of(name)
        if role is None and _INDEX.fullmatch(name):
            log.info("%s: column %d has no name and is left out", origin, index + 1)
        elif role is Role.IGNORE and not decoder.keeps(name):
            decoder.note(name)
        else:
            unique, copy = name, 0
            while name in seen and unique in taken:
                copy += 1
                unique = f"{name}.{copy}"
            if copy:
                log.warning("%s: the repeated column %r is read as %r", origin, name, unique)
            chosen[index] = unique
            seen.add(name)
            taken.add(unique)
    return chosen


def _check_header(header: list[str], origin: str, decoder: EventDecoder) -> None:
    """A name may reach into a column, as one of a date or a list does."""
    present = list(map(folded, header))
    outer = {name for column in header for name in lineage(column)} | decoder.named_seen
    for option, name in decoder.required:
        if folded(name) not in outer and set(present).isdisjoint(lineage(name)):
            problem = never_seen(
                option, name, header, f"{origin} has no such column", decoder.root_seen
            )
            if (option, name) == ("label", Schema.label):
                problem = no_label(name, header, f"no column of {origin} is", decoder.root_seen)
                problem += ". If that is a row of data, name the columns with --columns"
            raise StreamLogitError(problem)
    for name in set(present):
        if decoder.roles.of(name) not in (None, *LIST_ROLES) and present.count(name) > 1:
            raise StreamLogitError(f"{origin} has two columns named {name!r}; rename one")
