"""The latest checkpoint of a state folder, and the one before it."""

import logging
from pathlib import Path

from stream_logit.errors import NewerFormatError, StateError
from stream_logit.persistence import archive
from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import migrated, versioned

CHECKPOINT = "checkpoint"
PREVIOUS_CHECKPOINT = "checkpoint.previous"

log = logging.getLogger(__name__)


def write_checkpoint(folder: Path, state: State, copies: int = 1) -> None:
    """A second copy takes the place of the previous checkpoint."""
    pieces = archive.to_pieces(versioned("checkpoint", state))
    for _ in range(copies):
        archive.write_bytes(folder / CHECKPOINT, pieces, folder / PREVIOUS_CHECKPOINT)


def read_checkpoint(folder: Path) -> State | None:
    """The newest whole checkpoint in a state folder, or None if it never had one."""
    damage = []
    for name in (CHECKPOINT, PREVIOUS_CHECKPOINT):
        try:
            state = archive.read(folder / name)
        except FileNotFoundError:
            continue
        except NewerFormatError:
            raise  # Falling back would undo the newer release's work.
        except StateError as error:
            damage.append(str(error))
            continue
        if damage:
            log.warning("%s; using the previous checkpoint", damage[0])
        return migrated("checkpoint", state)
    if damage:
        raise StateError("; ".join(damage))
    return None
