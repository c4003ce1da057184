"""Everything that a run is told."""

import functools
import os
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from stream_logit.errors import StreamLogitError
from stream_logit.features.schema import Schema, folded
from stream_logit.models.learner import Learner
from stream_logit.models.saving import LEARNERS, learner_from_state
from stream_logit.persistence.archive import State
from stream_logit.persistence.history import DEFAULT_BYTES
from stream_logit.service.predecessor import Predecessor
from stream_logit.streams.decoding.events import EventDecoder
from stream_logit.streams.files.formats import STANDARD_STREAM
from stream_logit.streams.kafka.address import is_kafka
from stream_logit.streams.kept import KEY
from stream_logit.streams.options import SourceOptions

MODEL_OPTION, INITIAL_MODEL = "--model-option", "--initial-model"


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
    model_options: Mapping[str, Any] = field(default_factory=dict)
    """Those that were given. They amend the options of `model`."""
    predecessor: Predecessor | None = None
    no_learn: bool = False
    amend: bool = False
    history_size: float = DEFAULT_BYTES
    schema: Schema = field(init=False)

    def __post_init__(self) -> None:
        is_negative = self.unlabelled == "negative"
        if self.label_wait is None and self.labels:
            raise StreamLogitError("--labels needs --label-wait, such as 30m")
        if is_negative and self.model.multiclass:
            raise StreamLogitError("--unlabelled negative needs a binary model")
        if self.fields.get("baseline") and self.model.multiclass:
            raise StreamLogitError("--baseline is one probability, so it needs a binary model")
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
        try:
            object.__setattr__(self, "schema", (self.inherited or Schema()).amended(**self.fields))
        except ValueError as error:
            raise StreamLogitError(str(error)) from None
        if folded(self.schema.label) in map(folded, self.fields.get("ignore", ())):
            raise StreamLogitError(
                f"--ignore names the label field {self.schema.label!r}; "
                "to score without learning, pass --no-learn"
            )

    @property
    def inherited(self) -> Schema | None:
        """The schema that `model` came with."""
        return self.model.schema

    def first_model(self) -> Learner[Any]:
        """For a new state."""
        if self.no_learn and not self.model.n_learned:
            raise StreamLogitError(
                "--no-learn needs a model that has learned: an existing --state, or --initial-model"
            )
        options = self.model.options | dict(self.model_options)
        if options == self.model.options and (
            self.schema == self.inherited or not self.model.n_learned
        ):
            model = self.model.copy()
            model.use_schema(self.schema)
            return model
        from stream_logit.models.amend.amended import amended  # SciPy is slow to import.

        try:
            return amended(self.model, options, self.schema)
        except ValueError as error:
            raise StreamLogitError(f"--initial-model cannot take these options: {error}") from None

    def following(self, identity: State, model: Learner[Any]) -> Settings:
        """With the options that a group has changed to."""
        fields = {name: self.fields[name] for name in ("decimal",) if name in self.fields}
        unlabelled, no_learn = identity["--unlabelled"], identity["--no-learn"]
        return replace(
            self,
            model=model.clone(),
            fields=fields,
            model_options={},
            unlabelled=unlabelled,
            no_learn=no_learn,
        )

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
        required = [pair for pair in self.named_fields if pair[0] in ("label", "id")]
        return EventDecoder(schema, multiclass=self.model.multiclass, required=required)

    def resume(self, model: Learner[Any]) -> None:
        """Give a saved model the one option that only says how its source is spelled."""
        own = model.schema or self.schema
        if (decimal := self.fields.get("decimal", own.decimal)) != own.decimal:
            model.use_schema(own.replaced(decimal=decimal))

    @property
    def destinations(self) -> dict[str, str]:
        """The address of each output that is set, by its name in a checkpoint."""
        addresses = {"output": self.output, "dead_letter": self.dead_letter}
        return {name: address for name, address in addresses.items() if address}

    def identity(self) -> State:
        """The options that give a state its meaning. Changing one is an amendment."""
        options = self.model.options | dict(self.model_options)
        options.pop("seed", None)
        fields = Schema(**self.fields).options()
        return {
            "--model": self.model.name,
            **{f"{MODEL_OPTION} {name}": value for name, value in options.items()},
            **{f"--{name}": value for name, value in fields.items()},
            "--unlabelled": self.unlabelled,
            "--label-wait": self.label_wait is not None,
            "--labels": self.labels is not None,
            "--group": self.group,
            "--no-learn": self.no_learn,
        } | ({INITIAL_MODEL: self._initial_model} if self.no_learn and self.model.n_learned else {})

    @functools.cached_property
    def _initial_model(self) -> str:
        checksum = zlib.crc32(self.model.weight_table().mean.tobytes())
        return f"of version {self.model.version} ({checksum:08x})"


def starting_model(
    name: str | None, options: Mapping[str, Any], saved: State | None
) -> Learner[Any]:
    """A blank one with these options, or the saved one, if it can take them."""
    model = learner_from_state(saved["model"]) if saved else None
    if model and name not in (None, model.name):
        raise StreamLogitError(f"--initial-model is a {model.name} model, and not {name}")
    try:
        if not model:
            return LEARNERS[name or "bayes"](**options)
        type(model)(**model.options | dict(options))
    except (TypeError, ValueError) as error:
        raise StreamLogitError(f"{MODEL_OPTION}: {str(error).split('() ')[-1]}") from None
    model.name_classes_by_text()  # A stream's classes are text.
    return model
