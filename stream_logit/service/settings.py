"""Everything that a run is told."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.models.learner import Learner
from stream_logit.models.saving import LEARNERS, load
from stream_logit.persistence.archive import State
from stream_logit.streams.contract import Fields
from stream_logit.streams.options import SourceOptions


@dataclass(frozen=True)
class Settings:
    source: str
    model: Learner[Any]
    """What a new state starts from."""
    fields: Fields = field(default_factory=Fields)
    reading: SourceOptions = field(default_factory=SourceOptions)
    state: Path | None = None
    checkpoint_seconds: float = 5.0
    output: str | None = None
    dead_letter: str | None = None
    label_wait: float | None = None
    labels: str | None = None
    unlabelled: Literal["drop", "negative"] = "drop"
    max_waiting: int = 2_000_000
    reference: Literal["rolling", "pinned"] = "rolling"
    group: str | None = None

    def __post_init__(self) -> None:
        is_negative = self.unlabelled == "negative"
        if self.label_wait is None and (self.labels or is_negative):
            raise StreamLogitError("--labels and --unlabelled need --label-wait, such as 30m")
        if is_negative and self.fields.multiclass:
            raise StreamLogitError("--unlabelled negative needs a binary model")
        addresses = [self.source, self.labels, self.output, self.dead_letter]
        places = [a if "://" in a else Path(a).resolve() for a in addresses if a and a != "-"]
        if len(set(places)) < len(places) or self.source == self.labels:
            raise StreamLogitError("SOURCE, --labels, --output and --dead-letter must all differ")

    @property
    def destinations(self) -> dict[str, str]:
        """The address of each output that is set, by its name in a checkpoint."""
        addresses = {"output": self.output, "dead_letter": self.dead_letter}
        return {name: address for name, address in addresses.items() if address}

    @property
    def label_fields(self) -> Fields:
        """The fields of a source that holds only labels."""
        return dataclasses.replace(self.fields, weight=None, ignore=(), categorical=())

    def identity(self) -> State:
        """The options that give a state its meaning, and so cannot change during its life."""
        options = self.model.options
        options.pop("seed", None)
        fields = vars(self.fields) | {
            name: sorted(getattr(self.fields, name)) for name in ("ignore", "categorical")
        }
        del fields["multiclass"]
        return {
            "--model": self.model.name,
            **{f"--model-option {name}": value for name, value in options.items()},
            **{f"--{name}": value for name, value in fields.items()},
            "--unlabelled": self.unlabelled,
            "--label-wait": self.label_wait is not None,
            "--labels": self.labels is not None,
            "--group": self.group,
        }

    def check_identity(self, saved: State, owner: str, fix: str, more: State | None = None) -> None:
        for option, value in (self.identity() | (more or {})).items():
            before = saved.get(option, value)
            # A state may start to wait for labels, but one that stopped would lose events.
            may_start = option in ("--label-wait", "--labels") and value and not self.group
            if before != value and not may_start:
                raise StateError(
                    f"{owner} has {_spelled(option, before)}, and this run has "
                    f"{_spelled(option, value)}; {fix}"
                )


def starting_model(name: str | None, options: Mapping[str, Any], path: Path | None) -> Learner[Any]:
    if path is None:
        try:
            return LEARNERS[name or "bayes"](**options)
        except (TypeError, ValueError) as error:
            raise StreamLogitError(f"--model-option: {str(error).split('() ')[-1]}") from None
    model = load(path)
    if options or name not in (None, model.name):
        raise StreamLogitError(f"--initial-model is a {model.name} model with options of its own")
    model.name_classes_by_text()  # A stream's classes are text.
    return model


def _spelled(option: str, value: object) -> str:
    if option.startswith("--model-option"):
        return f"{option}={value}"
    if not value:
        return f"no {option}"
    return (
        option
        if value is True
        else f"{option} {','.join(value) if isinstance(value, list) else value}"
    )
