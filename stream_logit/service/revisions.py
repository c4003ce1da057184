"""Replacing the model in a checkpoint, for an amendment or a rollback."""

import logging
from typing import Any

from stream_logit.errors import StateError
from stream_logit.models.learner import Learner
from stream_logit.models.saving import learner_from_state, read_state
from stream_logit.monitoring.monitor import Monitor
from stream_logit.persistence.archive import State
from stream_logit.persistence.folder import StateFolder
from stream_logit.persistence.history import History, HistoryEntry
from stream_logit.service.earlier_schemas import with_earlier_schema
from stream_logit.service.identity import (
    Existing,
    amendment,
    changed_options,
    join_obstacle,
    with_model_of,
)
from stream_logit.service.settings import Settings

BEFORE_AMENDMENT, BEFORE_ROLLBACK = "before an amendment", "before a rollback"
ROLLED_BACK = "rolled back"

log = logging.getLogger(__name__)


class Checkpoint:
    """A saved state with its model, and the folder and history that its revisions go to."""

    def __init__(self, state: State, folder: StateFolder, history: History) -> None:
        self.state, self.folder, self.history = state, folder, history
        self.model = learner_from_state(state["model"])

    def replace(self, model: Learner[Any], identity: State) -> None:
        """Its positions, waiting events and totals stay."""
        state, before, after = self.state, self.model.schema, model.schema
        self.state = state | {"identity": identity}
        if model is not self.model:
            monitor = Monitor.from_state(model, state["monitor"], is_same_model=False)
            earlier, positions = state["earlier_schemas"], state["positions"]
            self.model = model
            self.state |= {
                "model": model.to_state(),
                "monitor": monitor.to_state(),
                "earlier_schemas": with_earlier_schema(earlier, before, after, positions),
                "fields": state["fields"] if before == after else [],
            }

    def save(self, note: str) -> HistoryEntry:
        """Make it the folder's checkpoint and its fallback, and add it to the history."""
        self.folder.double_next()
        self.folder.write(self.state | {"note": note})
        return self.history.add(self.state, self.model.version, note)

    def finish_saving(self) -> None:
        """A crash may have come between the two steps of `save`."""
        last = [(entry.note, entry.model_version) for entry in self.history.entries[-1:]]
        if "note" in self.state and last != [(self.state["note"], self.model.version)]:
            self.save(self.state["note"])


def resumed(checkpoint: Checkpoint, settings: Settings) -> Checkpoint | None:
    """With any amendment made and saved. None if the run is to start afresh."""
    checkpoint.finish_saving()
    model, identity = checkpoint.model, checkpoint.state["identity"]
    name, summary = f"the state in {checkpoint.folder.path}", checkpoint.state["summary"]
    existing = Existing(name, identity, model, summary["odd_values"], bool(summary["waiting"]))
    try:
        change = amendment(settings, existing)
    except StateError:
        if summary["learned"] or summary["waiting"] or (model.n_learned and summary["events"]):
            raise
        log.info("%s learned nothing under other options; starting it afresh", name)
        return None
    if change:
        amended = change.applied(model)
        undo = checkpoint.save(BEFORE_AMENDMENT)
        checkpoint.replace(amended, change.identity)
        checkpoint.save(f"amended to {change.note}")
        can_undo = amended is not model and undo in checkpoint.history.entries
        way_back = f"; to undo that, roll back to {undo.time}" if can_undo else ""
        log.warning("amended to %s%s", change.note, way_back)
    return checkpoint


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
    entry: HistoryEntry, model: Learner[Any], before: State, after: State, undo: HistoryEntry | None
) -> State:
    return {
        "restored": entry.time,
        "restored_version": entry.model_version,
        "model_version": model.version,
        "changed_options": [*map(str, changed_options(before, after))],
        "undo": undo and undo.time,
    }
