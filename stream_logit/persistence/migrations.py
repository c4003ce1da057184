"""The versions of each saved part, and the steps from one version to the next.

To change what a part saves, append a step to its list. A step takes the plain state of one version
and returns that of the next. It imports nothing from the code that uses the state, which moves on,
and leaves its argument unchanged. A part within another, such as the model in a checkpoint, has its
own version and is migrated when it is read.
"""

import math
from collections.abc import Callable
from typing import Literal

import msgspec

from stream_logit.errors import NewerFormatError
from stream_logit.persistence import (
    amendment_steps,
    drift_steps,
    learner_steps,
    monitor_steps,
    waiting_steps,
)
from stream_logit.persistence.archive import State

Part = Literal["model", "evidence", "monitor", "waiting", "checkpoint", "snapshot", "increment"]


def _name_waiting_fields(state: State) -> State:
    """Version 1 saved each entry as an array."""
    keys = ("i", "s", "p", "o", "t", "d", "n", "v", "w", "pr", "l", "lt", "sg")
    rows = msgspec.msgpack.decode(state["changes"])
    return {"changes": msgspec.msgpack.encode([dict(zip(keys, row, strict=True)) for row in rows])}


def _rename_tally(state: State) -> State:
    return {"counts" if key == "tally" else key: value for key, value in state.items()}


def _keep_last_records(state: State) -> State:
    """A position in a topic was an offset alone."""
    state = dict(state)
    for name in ("source", "labels"):
        if "topics" in state.get(name, {}):
            topics = {
                topic: {"id": was["id"], "positions": [{"offset": at} for at in was["offsets"]]}
                for topic, was in state[name]["topics"].items()
            }
            state[name] = state[name] | {"topics": topics}
    return state


def _keep_one_event_time(state: State) -> State:
    """The event clock had a time for each partition, as they were not merged."""
    if "reached" not in (clock := state.get("clock", {})):
        return state
    is_one = len(clock["reached"]) == 1
    now = max(clock["now"], *clock["reached"].values()) if is_one else clock["now"]
    return state | {"clock": {"now": now, "leap": min(clock["leaps"].values(), default=-math.inf)}}


def _add_claims(state: State) -> State:
    """An output file was not claimed."""
    sinks = (name for name in ("output", "dead_letter") if name in state)
    return state | {name: state[name] | {"claim": None} for name in sinks}


def _add_positions(state: State) -> State:
    """A group's positions were only in its committed offsets."""
    return state | {"positions": None}


def _schema(identity: State, decoder: State | None) -> State:
    """Dates gave no hour and weekday. Whether categories keep their spelling is left open."""
    options = ("label", "id", "weight", "time", "positive", "ignore", "categorical")
    decoder = decoder or {"decimal": None, "tallies": {}}
    learned: State = {
        "types": decoder["tallies"],
        "scales": {},
        "calendar": False,
        "verbatim": None,
    }
    return (
        {name: identity[f"--{name}"] for name in options if f"--{name}" in identity}
        | learned
        | {"decimal": decoder["decimal"]}
    )


def _with_schema(state: State, decoder: State | None) -> State:
    identity = state["identity"] | {"--root": None, "--text": [], "--cross": []}
    identity["--model-option negative_rate"] = 1.0
    model = state["model"] | {"schema": _schema(identity, decoder)}
    return state | {"identity": identity, "model": model}


def _move_types_to_model(state: State) -> State:
    """Each source kept the types of its fields."""
    decoders = {name: state[name].get("decoder") for name in ("source", "labels") if name in state}
    state = _with_schema(state, decoders.get("source"))
    for name in decoders:
        state[name] = {key: value for key, value in state[name].items() if key != "decoder"}
        state[name] |= {"cr_endings": False} if "line" in state[name] else {}
    if "labels" in decoders:
        state["label_schema"] = _schema(
            state["identity"] | {"--categorical": []}, decoders["labels"]
        )
    return state | {"fields": [], "summary": state["summary"] | {"odd_values": {}, "deletes": 0}}


def _move_group_types_to_model(state: State) -> State:
    rest = {key: value for key, value in state.items() if key != "field_types"}
    return _with_schema(rest, state["field_types"])


def _rename_witness(state: State) -> State:
    weights = dict(state["weights"])
    weights["reference"] = weights.pop("witness")
    return state | {"weights": weights}


MIGRATIONS: dict[Part, list[Callable[[State], State]]] = {
    "model": [
        learner_steps.separate_units,
        amendment_steps.add_inclusion,
        learner_steps.pack_names,
        learner_steps.add_drift_mark,
    ],
    "evidence": [learner_steps.factor_curvature, amendment_steps.add_inclusion_to_sample],
    "monitor": [
        _rename_witness,
        monitor_steps.sum_quality_by_block,
        monitor_steps.pack_history,
        drift_steps.add_spreads_and_mixes,
    ],
    "waiting": [_name_waiting_fields, waiting_steps.pack_events],
    "checkpoint": [
        _rename_tally,
        _keep_last_records,
        _keep_one_event_time,
        _add_claims,
        _move_types_to_model,
        amendment_steps.add_history,
    ],
    "snapshot": [
        _rename_tally,
        _add_positions,
        _move_group_types_to_model,
        monitor_steps.name_group_quality,
        amendment_steps.add_revisions,
    ],
    "increment": [
        _rename_tally,
        _add_positions,
        monitor_steps.name_group_quality,
        amendment_steps.add_revision_number,
    ],
}


def current_version(part: Part) -> int:
    return len(MIGRATIONS[part]) + 1


def versioned(part: Part, state: State) -> State:
    """The state as it is saved."""
    return state | {"version": current_version(part)}


def migrated(part: Part, saved: State) -> State:
    """A saved state in the current layout, without its version. No version means 1."""
    state = dict(saved)
    version = state.pop("version", 1)
    if version > current_version(part):
        raise NewerFormatError(
            f"the saved {part} has version {version}, and this release reads up to "
            f"{current_version(part)}: it needs a newer stream_logit"
        )
    for step in MIGRATIONS[part][version - 1 :]:
        state = step(state)
    return state
