"""Replacing the model in a checkpoint, for an amendment or a rollback."""

from typing import Any

from stream_logit.models.learner import Learner
from stream_logit.models.saving import learner_from_state
from stream_logit.monitoring.monitor import Monitor
from stream_logit.persistence.archive import State
from stream_logit.persistence.folder import StateFolder
from stream_logit.persistence.history import History
from stream_logit.service.earlier_schemas import with_earlier_schema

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


def keep(folder: StateFolder, history: History, state: State, note: str) -> str:
    """Make it the checkpoint and its fallback, add it to the history, and return its time there."""
    folder.double_next()
    folder.write(state)
    return history.add(state, learner_from_state(state["model"]).version, note).time
