"""Everything that a run is told."""

import os
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from stream_logit.errors import StateError, StreamLogitError
from stream_logit.features.schema import Schema, folded
from stream_logit.models.learner import Learner
from stream_logit.models.saving import LEARNERS, load
from stream_logit.persistence.archive import State
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.files.formats import STANDARD_STREAM
from stream_logit.streams.kafka.address import is_kafka
from stream_logit.streams.kept import KEY
from stream_logit.streams.options import SourceOptions


@dataclass(frozen=True)
class Settings:
    source: str
    model: Learner[Any]
    """What a new state starts from."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The options of a schema that were given. They amend that of `model`."""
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
    keep: Sequence[str] = ()
    inherited: Schema | None = field(init=False)
    """The schema that `model` came with."""

    def __post_init__(self) -> None:
        is_negative = self.unlabelled == "negative"
        if self.label_wait is None and self.labels:
            raise StreamLogitError("--labels needs --label-wait, such as 30m")
        if is_negative and self.model.multiclass:
            raise StreamLogitError("--unlabelled negative needs a binary model")
        if self.fields.get("baseline") and self.model.multiclass:
            raise StreamLogitError("--baseline is one probability, so it needs a binary model")
        if self.keep and not self.output:
            raise StreamLogitError("--keep copies fields to the scores, so it needs --output")
        if KEY in self.keep and not is_kafka(self.source):
            raise StreamLogitError(f"--keep {KEY} needs a Kafka topic, as no other SOURCE has keys")
        if not isinstance(start := self.reading.start, str):
            if not is_kafka(self.source):
                raise StreamLogitError("--start TIME needs a Kafka topic, whose records have times")
            if start > time.time():
                raise StreamLogitError("--start names a time that has not come yet")
        addresses = [self.source, self.labels, self.output, self.dead_letter]
        places = [a if "://" in a else Path(a).resolve() for a in addresses if a and a != "-"]
        if len(set(places)) < len(places) or self.source == self.labels:
            raise StreamLogitError("SOURCE, --labels, --output and --dead-letter must all differ")
        object.__setattr__(self, "inherited", self.model.schema)
        try:
            self.model.use_schema((self.inherited or Schema()).amended(**self.fields))
        except ValueError as error:
            raise StreamLogitError(str(error)) from None

    @property
    def schema(self) -> Schema:
        assert self.model.schema
        return self.model.schema

    @property
    def is_file(self) -> bool:
        return self.source != STANDARD_STREAM and os.path.isfile(self.source)

    @property
    def named_fields(self) -> list[tuple[str, str]]:
        """The fields that options name, and that the source must therefore have.

        A model may score events that lack one which it was trained with, such as the weight.
        """
        usual = {*Schema().named_fields(), *(self.inherited or Schema()).named_fields()}
        named = Schema(**self.fields).named_fields()
        kept = [("keep", name) for name in self.keep if name != KEY]
        return [pair for pair in named if pair not in usual or pair[0] == "root"] + kept

    def needs_label(self, is_trained: bool) -> bool:
        return not is_trained or (self.inherited or self.schema).label != self.schema.label

    def decoder(self, model: Learner[Any]) -> EventDecoder:
        """For the events that `model` is to get."""
        required = [pair for pair in self.named_fields if pair[0] != "label"]
        is_expected = self.label_wait is None or ("label" in self.fields and not self.labels)
        if is_expected and self.needs_label(model.n_learned > 0):
            required.append(("label", self.schema.label))
        schema = model.schema or self.schema
        keep = [name for name in dict.fromkeys(self.keep) if not name == schema.id == "id"]
        return EventDecoder(schema, multiclass=model.multiclass, required=required, keep=keep)

    def label_decoder(self, saved: State | None = None) -> EventDecoder:
        """For a source that holds only labels. Its records may come without the envelope."""
        kept = ("root", "label", "id", "time", "positive", "calendar")
        schema = Schema(**{name: getattr(self.schema, name) for name in kept})
        if saved:
            schema = schema.merged(Schema.from_state(saved))
        required = [pair for pair in self.named_fields if pair[0] in ("label", "id", "time")]
        return EventDecoder(schema, multiclass=self.model.multiclass, required=required)

    def resume(self, model: Learner[Any]) -> None:
        """Give a saved model those options that may change during the life of its state."""
        changed = {n: self.fields[n] for n in ("categorical", "decimal") if n in self.fields}
        own = model.schema or self.schema
        if (schema := own.amended(**changed)) != own or schema.decimal != own.decimal:
            model.use_schema(schema)

    @property
    def destinations(self) -> dict[str, str]:
        """The address of each output that is set, by its name in a checkpoint."""
        addresses = {"output": self.output, "dead_letter": self.dead_letter}
        return {name: address for name, address in addresses.items() if address}

    def identity(self) -> State:
        """The options that give a state its meaning, and so cannot change during its life."""
        options = self.model.options
        options.pop("seed", None)
        fields = Schema(**self.fields).options()
        return {
            "--model": self.model.name,
            **{f"--model-option {name}": value for name, value in options.items()},
            **{f"--{name}": value for name, value in fields.items()},
            "--unlabelled": self.unlabelled,
            "--label-wait": self.label_wait is not None,
            "--labels": self.labels is not None,
            "--group": self.group,
        }

    def check_identity(
        self,
        saved: State,
        schema: Schema,
        odd_fields: Collection[str],
        owner: str,
        fix: str,
        more: State | None = None,
    ) -> None:
        """`schema` is the state's. A field that has had odd values may be made categorical."""
        ours, theirs = self.schema.options(), schema.options()
        added = set(map(folded, ours["categorical"])) - set(map(folded, theirs["categorical"]))
        if added <= set(map(folded, odd_fields)):
            theirs = schema.amended(categorical=self.schema.categorical).options()
        agreed = {f"--{name}" for name in ours if ours[name] == theirs[name]}
        for option, value in (self.identity() | (more or {})).items():
            before = saved.get(option, value)
            # A state may start to wait for labels, but one that stopped would lose events.
            may_start = option in ("--label-wait", "--labels") and value and not self.group
            if before != value and not (may_start or option in agreed):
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
