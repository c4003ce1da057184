"""The options that give a state its meaning, and what it takes to change each."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from stream_logit.errors import StateError
from stream_logit.features.dates import CALENDAR
from stream_logit.features.schema import FEATURE_ROLES, Schema, folded, lineage
from stream_logit.models.learner import Learner
from stream_logit.models.saving import learner_from_state
from stream_logit.persistence.archive import State
from stream_logit.service.settings import INITIAL_MODEL, MODEL_OPTION, Settings
from stream_logit.streams.decoding.missing_fields import suggestion

_OTHER_LABEL = "all that was learned is about the label as it was"
_FIXED = {
    "--model": "one kind of learner cannot take over another's weights",
    "--label": _OTHER_LABEL,
    "--positive": _OTHER_LABEL,
    "--group": "a group keeps its model, positions and waiting events in topics of its own",
    "SOURCE": "a group's positions belong to its topics",
}
_JOIN = ("--label-wait", "--labels")


class Difference(NamedTuple):
    option: str
    before: Any
    after: Any

    def __str__(self) -> str:
        return f"{_spelled(self.option, self.after)} (was {_spelled(self.option, self.before)})"


@dataclass(frozen=True)
class Amendment:
    identity: State
    model_options: State
    fields: State
    """The options of the schema that change."""
    note: str
    replacement: State | None = None
    """Another model for a frozen state to serve."""

    def applied(self, model: Learner[Any]) -> Learner[Any]:
        """A new model, or the same one if this changes nothing about it."""
        if self.replacement:
            result = learner_from_state(self.replacement)
            result.set_version(model.version + 1)
            return result
        if not (self.model_options or self.fields):
            return model
        from stream_logit.models.amend.amended import amended  # SciPy is slow to import.

        assert model.schema
        try:
            result = amended(model, self.model_options, model.schema.replaced(**self.fields))
        except ValueError as error:
            raise StateError(f"--amend cannot make it {self.note}: {error}") from None
        result.set_version(model.version + 1)
        return result


@dataclass(frozen=True)
class Existing:
    """A state or a group, as a run finds it."""

    name: str
    identity: State
    model: Learner[Any]
    odd_fields: Collection[str]
    has_waiting_events: bool

    @property
    def schema(self) -> Schema:
        return self.model.schema or Schema()


def amendment(settings: Settings, state: Existing, more: State | None = None) -> Amendment | None:
    """What the run's options change. Raises if they may not."""
    identity = settings.identity() | (more or {})
    found = differences(settings, state, identity)
    fields = {d.option[2:]: _amended_value(state, d) for d in found if _is_of_schema(d.option)}
    other = "--group" if settings.group else "--state"
    for difference in found:
        mismatch = (
            f"{state.name} has {_spelled(difference.option, difference.before)}, and this run has "
            f"{_spelled(difference.option, difference.after)}"
        )
        if reason := _obstacle(settings, state, difference, fields):
            raise StateError(
                f"{mismatch}, which --amend cannot change: {reason}; "
                f"use the same options, or another {other}"
            )
        if not (settings.amend or _is_free(state, difference)):
            raise StateError(
                f"{mismatch}; use the same options, pass --amend to change them, "
                f"or use another {other}"
            )
    prefix = f"{MODEL_OPTION} "
    options = {d.option[len(prefix) :]: d.after for d in found if d.option.startswith(prefix)}
    note = ", ".join(map(str, found))
    is_replaced = any(difference.option == INITIAL_MODEL for difference in found)
    model = settings.first_model().to_state() if is_replaced else None
    return Amendment(state.identity | identity, options, fields, note, model) if found else None


def differences(settings: Settings, state: Existing, identity: State) -> list[Difference]:
    """An option that the state has inherited may be given, or left out."""
    ours, theirs = settings.schema.options(), state.schema.options()
    agreed = {f"--{name}" for name in ours if ours[name] == theirs[name]}
    saved = dict(state.identity)
    for name, value in state.model.options.items():
        if name in settings.model_options:
            saved[f"{MODEL_OPTION} {name}"] = value
    return [
        Difference(option, saved[option], value)
        for option, value in identity.items()
        if saved.get(option, value) != value and option not in agreed
    ]


def changed_options(before: State, after: State) -> list[Difference]:
    shared = (option for option in after if option in before and option.startswith("--"))
    return [Difference(o, before[o], after[o]) for o in shared if before[o] != after[o]]


def with_model_of(earlier: State, identity: State) -> State:
    """An identity with the options that belong to a model as they were earlier."""
    prefixes = (MODEL_OPTION, INITIAL_MODEL)
    is_its_own = (o for o in earlier if _is_of_schema(o) or o.startswith(prefixes))
    return identity | {option: earlier[option] for option in is_its_own}


def join_obstacle(option: str, has_waiting_events: bool) -> str | None:
    if has_waiting_events and option in ("--id", "--time"):
        return f"events wait for their labels by the old {option}"
    return None


def _is_of_schema(option: str) -> bool:
    return option[2:] in Schema().options()


def _amended_value(state: Existing, difference: Difference) -> Any:
    """A list keeps the fields that came with the initial model."""
    if not isinstance(difference.after, list):
        return difference.after
    inherited = set(getattr(state.schema, difference.option[2:])) - set(difference.before)
    return sorted(inherited.union(difference.after))


def _obstacle(
    settings: Settings, state: Existing, difference: Difference, fields: State
) -> str | None:
    option, before, after = difference
    if option in _JOIN and settings.group:
        return "a group's workers and topics are set up for how its labels come"
    if option == "--label-wait" and state.has_waiting_events and not after:
        return "the events that wait for their labels would be lost"
    if option in ("--weight", "--baseline") and before:
        try:
            role = state.schema.replaced(**fields).roles.of(before)
        except ValueError as error:
            return str(error)
        if role in FEATURE_ROLES:
            return f"{before!r} would become a feature, unless you add it to --ignore"
    if settings.amend and (mistake := _mistake(state.schema, difference)):
        return mistake
    return _FIXED.get(option) or join_obstacle(option, state.has_waiting_events)


def _mistake(schema: Schema, difference: Difference) -> str | None:
    """What the fields that a state has met say against a new option."""
    option, before, after = difference
    known = {*schema.types, *(name for _, name in schema.named_fields())}
    paths = {outer for name in known for outer in lineage(name)}
    if option == "--root" and after and folded(after).rpartition(".")[2] in paths:
        return f"{after!r} is a field within the events, so every feature would get another name"
    is_list = _is_of_schema(option) and isinstance(after, list)
    for entry in set(after) - set(before) if is_list else ():
        for name in entry.split(":", option == "--cross"):
            is_new = folded(name) not in paths and name.rpartition(".")[2] not in CALENDAR
            if is_new and (hint := suggestion(name, schema.types)):
                return f"it has met no field {name!r}{hint.partition(', so')[0]}"
    return None


def _is_free(state: Existing, difference: Difference) -> bool:
    """Changes that lose nothing, and the one that the log advises for odd values."""
    option, before, after = difference
    if option == "--categorical":
        changed = set(map(folded, before)) ^ set(map(folded, after))
        return set(before) <= set(after) and changed <= set(map(folded, state.odd_fields))
    return option == "--no-learn" or (option in _JOIN and after)


def _spelled(option: str, value: object) -> str:
    if option.startswith(MODEL_OPTION + " "):
        return f"{option}={value}"
    if not value:
        return "learning" if option == "--no-learn" else f"no {option}"
    if value is True:
        return option
    return f"{option} {','.join(value) if isinstance(value, list) else value}"
