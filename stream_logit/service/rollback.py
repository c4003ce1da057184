"""Restoring a snapshot's model, for a lone state or for a group."""

import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from stream_logit.errors import StateError
from stream_logit.models.saving import read_state
from stream_logit.persistence.archive import State
from stream_logit.persistence.checkpoints import CHECKPOINT
from stream_logit.persistence.folder import FolderInUseError, StateFolder
from stream_logit.persistence.history import History, iso_time
from stream_logit.service import revisions
from stream_logit.streams.options import ClientSettings

_CLOCK_SLACK = 60.0


def roll_back(path: Path, seconds: float, client: ClientSettings) -> State:
    """`undo` in the result is the time that restores what was, if its snapshot could be kept."""
    if seconds > time.time() + _CLOCK_SLACK:
        raise StateError(f"{iso_time(seconds)} has not come yet; a time without a zone is in UTC")
    if not any(path.glob(f"{CHECKPOINT}*")):  # Before a lock is put there.
        raise StateError(f"{path} is no state folder")
    with ExitStack() as resources:
        folder = None
        with suppress(FolderInUseError):
            folder = resources.enter_context(closing(StateFolder(path)))
        saved = read_state(path)
        history, before = History(path, saved["history_bytes"]), saved["identity"]
        if before["--group"]:
            from stream_logit.service.group.rollback import GroupRollback

            return GroupRollback(saved, client, resources).roll_back(folder, history, seconds)
        if not folder:
            raise StateError(f"a run is using {path}; stop it, and then roll back")
        checkpoint = revisions.Checkpoint(saved, folder, history)
        checkpoint.finish_saving()
        entry = history.at(seconds)
        model, identity = revisions.restored(history, entry, before, saved["summary"]["waiting"])
        model.set_version(checkpoint.model.version + 1)
        undo = checkpoint.save(revisions.BEFORE_ROLLBACK)
        checkpoint.replace(model, identity)
        checkpoint.save(revisions.rollback_note(entry))
        kept = undo if undo in history.entries else None
        return revisions.rollback_report(entry, model, before, identity, kept)
