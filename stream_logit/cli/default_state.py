"""Where the state goes without --state."""

import itertools
import os
import re
from pathlib import Path

from stream_logit.persistence.folder import FolderInUseError, StateFolder
from stream_logit.streams.kafka.address import Address, is_kafka

DEFAULT_PARENT = Path(".stream-logit")


def default_folder(source: str, group: str | None) -> Path:
    """A folder named after the source, or a free one named after the group."""
    if group:
        return next(filter(_is_free, (_named(f"group-{group}-{n}") for n in itertools.count(1))))
    if is_kafka(source):
        return _named("kafka-" + ",".join(Address.parse(source).topics))
    return _named("stdin" if source == "-" else os.path.relpath(source))


def _named(name: str) -> Path:
    return DEFAULT_PARENT / re.sub(r"[^\w.,-]+", "_", name).lstrip("._")[-120:]


def _is_free(path: Path) -> bool:
    try:
        StateFolder(path).close()
    except FolderInUseError:
        return False
    return True
