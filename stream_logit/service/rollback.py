"""Restoring a snapshot's model, for a lone state or for a group."""

import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from stream_logit.errors import StateError
from stream_logit.models.saving import learner_from_state, read_state
from stream_logit.persistence.archive import State
from stream_logit.persistence.folder import FolderInUseError, StateFolder
from stream_logit.persistence.history import History, iso_time
from stream_logit.service import revisions
from stream_logit.streams.options import ClientSettings

_CLOCK_SLACK = 60.0


def roll_back(path: Path, seconds: float, client: ClientSettings) -> State:
    """`undo` in the result is the time that restores what was."""
    if seconds > time.time() + _CLOCK_SLACK:
        raise StateError(f"{iso_time(seconds)} has not come yet; a time without a zone is in UTC")
    if not path.is_dir():
        raise StateError(f"{path} is no state folder")
    with ExitStack() as resources:
        saved, folder = read_state(path), None
        with suppress(FolderInUseError):
            folder = resources.enter_context(closing(StateFolder(path)))
            saved = read_state(path)
        if saved["identity"]["--group"]:
            from stream_logit.service.group.rollback import GroupRollback

            group = GroupRollback(saved, client, resources)
            return group.roll_back(folder, History(path, saved["history_bytes"]), seconds)
        if not folder:
            raise StateError(f"a run is using {path}; stop it, and then roll back")
        history, version = (
            History(path, saved["history_bytes"]),
            learner_from_state(saved["model"]).version,
        )
        revisions.finish(folder, history, saved, version)
        entry = history.at(seconds)
        model, identity = revisions.restored(
            history, entry, saved["identity"], saved["summary"]["waiting"]
        )
        model.set_version(version + 1)
        undo = revisions.keep(folder, history, saved, version, revisions.BEFORE_ROLLBACK)
        after, note = revisions.with_model(saved, model, identity), revisions.rollback_note(entry)
        revisions.keep(folder, history, after, model.version, note)
        return revisions.rollback_report(entry, model, saved["identity"], identity, undo)
