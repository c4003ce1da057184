"""Chooses which columns of a table to read, and under which names."""

import logging
import re

from stream_logit.streams.decoding.roles import Role, Roles

_INDEX = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")

log = logging.getLogger(__name__)


def choose_columns(header: list[str], origin: str, roles: Roles) -> dict[int, str]:
    """Unique names by position, without row indexes and ignored columns."""
    roles.check_columns(header, origin)
    chosen: dict[int, str] = {}
    taken = set(header)
    seen: set[str] = set()
    for index, name in enumerate(header):
        role = roles.of(name)
        if role is None and _INDEX.fullmatch(name):
            log.info("%s: column %d has no name and is left out", origin, index + 1)
        elif role is not Role.IGNORE:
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
