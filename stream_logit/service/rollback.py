"""Restoring a snapshot's model, for a lone state or for a group."""

import uuid
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from stream_logit.errors import StateError
from stream_logit.models.learner import Learner
from stream_logit.models.saving import learner_from_state, read_state
from stream_logit.persistence.archive import State
from stream_logit.persistence.folder import FolderInUseError, StateFolder
from stream_logit.persistence.history import History, HistoryEntry
from stream_logit.service import revisions
from stream_logit.service.identity import changed_options, join_obstacle, with_model_of
from stream_logit.streams.options import ClientSettings


def roll_back(path: Path, seconds: float, client: ClientSettings) -> State:
    """`undo` in the result is the time that restores what was, if that is known yet."""
    is_group = path.is_dir() and read_state(path)["identity"]["--group"]
    with ExitStack() as resources:
        History(path).at(seconds)  # Before a folder is made.
        folder = None
        try:
            folder = resources.enter_context(closing(StateFolder(path)))
        except FolderInUseError:
            if not is_group:
                raise StateError(f"a run is using {path}; stop it, and then roll back") from None
        saved = read_state(path)
        history = History(path, saved["history_bytes"])
        entry = history.at(seconds)
        if is_group:
            return _roll_back_group(folder, history, saved, entry, client, resources)
        assert folder
        model, identity = _restored(history, entry, saved["identity"], saved["summary"]["waiting"])
        model.set_version(learner_from_state(saved["model"]).version + 1)
        undo = revisions.keep(folder, history, saved, revisions.BEFORE_ROLLBACK)
        revisions.keep(folder, history, revisions.with_model(saved, model, identity), _note(entry))
        return _report(entry, model, saved["identity"], identity, undo)


def _roll_back_group(
    folder: StateFolder | None,
    history: History,
    saved: State,
    entry: HistoryEntry,
    settings: ClientSettings,
    resources: ExitStack,
) -> State:
    """One transaction makes the change. A worker that has the folder keeps its own snapshots."""
    from stream_logit.service.group.ledger import Increment, Rollback
    from stream_logit.service.group.model_log import ModelLog, own_topic
    from stream_logit.streams.kafka.address import Address
    from stream_logit.streams.kafka.connecting import connect
    from stream_logit.streams.kafka.survey import patiently

    group, id = saved["identity"]["--group"], uuid.uuid4().hex
    client = connect(Address.parse(saved["source_name"]).servers, settings)
    admin = resources.enter_context(closing(client.admin()))
    log = resources.enter_context(closing(ModelLog(client, admin, own_topic(group, "model"))))
    ledger = patiently(log.recover)
    if ledger is None or ledger.lineage != saved["lineage"]:
        raise StateError(f"Kafka no longer has the group {group!r} that this state belongs to")

    before, undo = ledger.identity, None
    model, identity = _restored(history, entry, before, before["--label-wait"])
    if folder:
        saved = revisions.with_model(saved, ledger.model, before) | {"revision": ledger.revision}
        undo = revisions.keep(folder, history, saved, revisions.BEFORE_ROLLBACK)
    rollback = Rollback(identity, model.to_state(), _note(entry))
    transactor = resources.enter_context(closing(client.transactor(own_topic(group, id), log.room)))
    transactor.commit(log.increment_messages(Increment(id, 1, rollback=rollback)), {}, None)

    ledger = patiently(log.recover)
    assert ledger
    if folder:
        saved = revisions.with_model(saved, ledger.model, ledger.identity)
        revisions.keep(folder, history, saved | {"revision": ledger.revision}, ledger.note)
    return _report(entry, ledger.model, before, identity, undo)


def _restored(
    history: History, entry: HistoryEntry, identity: State, has_waiting_events: bool
) -> tuple[Learner[Any], State]:
    """A snapshot's model, and what becomes of a state's identity with it."""
    earlier = read_state(history.path(entry))
    restored = with_model_of(earlier["identity"], identity)
    for difference in changed_options(identity, restored):
        if reason := join_obstacle(difference.option, has_waiting_events):
            raise StateError(f"the snapshot of {entry.time} has {difference}, and {reason}")
    return learner_from_state(earlier["model"]), restored


def _note(entry: HistoryEntry) -> str:
    return f"{revisions.ROLLED_BACK} to {entry.time}, which was version {entry.model_version}"


def _report(
    entry: HistoryEntry, model: Learner[Any], before: State, after: State, undo: str | None
) -> State:
    return {
        "restored": entry.time,
        "restored_version": entry.model_version,
        "model_version": model.version,
        "changed_options": [*map(str, changed_options(before, after))],
        "undo": undo,
    }
