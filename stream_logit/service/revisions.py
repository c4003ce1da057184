"""Replacing the model in a checkpoint, for an amendment or a rollback."""

from typing import Any

from stream_logit.errors import StateError
from stream_logit.models.learner import Learner
from stream_logit.models.saving import learner_from_state, read_state
from stream_logit.monitoring.monitor import Monitor
from stream_logit.persistence.archive import State
from stream_logit.persistence.folder import StateFolder
from stream_logit.persistence.history import History, HistoryEntry
from stream_logit.service.earlier_schemas import with_earlier_schema
from stream_logit.service.identity import changed_options, join_obstacle, with_model_of

BEFORE_AMENDMENT, BEFORE_ROLLBACK = "before an amendment", "before a rollback"
ROLLED_BACK = "rolled back"


def with_model(saved: State, model: Learner[Any], identity: State) -> State:
    """Its positions, waiting events and totals stay."""
    schema, before = model.schema, learner_from_state(saved["model"]).schema
    monitor = Monitor.from_state(model, saved["monitor"], is_same_model=False)
    earlier = with_earlier_schema(saved["earlier_schemas"], before, schema, saved["positions"])
    return saved | {
        "identity": identity,
        "model": model.to_state(),
        "monitor": monitor.to_state(),
        "earlier_schemas": earlier,
        "fields": saved["fields"] if schema == before else [],
    }


def keep(
    folder: StateFolder, history: History, state: State, version: int, note: str
) -> HistoryEntry:
    """Make it the checkpoint and its fallback, and add it to the history."""
    folder.double_next()
    folder.write(state | {"note": note})
    return history.add(state, version, note)


def finish(folder: StateFolder, history: History, saved: State, version: int) -> None:
    """A crash may have come between the two steps of `keep`."""
    last = history.entries[-1] if history.entries else None
    if "note" in saved and (last and (last.note, last.model_version)) != (saved["note"], version):
        keep(folder, history, saved, version, saved["note"])


def restored(
    history: History, entry: HistoryEntry, identity: State, has_waiting_events: bool
) -> tuple[Learner[Any], State]:
    """A snapshot's model, and what becomes of a state's identity with it."""
    earlier = read_state(history.path(entry))
    result = with_model_of(earlier["identity"], identity)
    for difference in changed_options(identity, result):
        if reason := join_obstacle(difference.option, has_waiting_events):
            raise StateError(f"the snapshot of {entry.time} has {difference}, and {reason}")
    return learner_from_state(earlier["model"]), result


def rollback_note(entry: HistoryEntry) -> str:
    return f"{ROLLED_BACK} to {entry.time}, which was version {entry.model_version}"


def rollback_report(
    entry: HistoryEntry, model: Learner[Any], before: State, after: State, undo: HistoryEntry
) -> State:
    return {
        "restored": entry.time,
        "restored_version": entry.model_version,
        "model_version": model.version,
        "changed_options": [*map(str, changed_options(before, after))],
        "undo": undo.time,
    }
