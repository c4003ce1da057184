"""The options of the commands. Each can also come from the environment or a TOML file."""

import difflib
import logging
import os
import tomllib
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from stream_logit.cli.value_types import Duration, Names, Size, Time
from stream_logit.errors import StreamLogitError
from stream_logit.streams.options import (
    COMPRESSIONS,
    LIBRARIES,
    STARTS,
    ClientSettings,
    SourceOptions,
)

Given = dict[str, Any]
Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

MODELS = ("bayes", "bayes-softmax", "sgd", "sgd-softmax")
_FILE = click.Path(dir_okay=False, path_type=Path)
_PREFIX = "STREAM_LOGIT_"

log = logging.getLogger(__name__)


class HeadedCommand(click.Command):
    """Its help lists the options under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections.setdefault(getattr(param, "heading", "General"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _option(flag: str, help: str, **settings: Any) -> Decorator:
    variable = _PREFIX + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(
        flag, envvar=variable, help=help, show_default="default" in settings, **settings
    )


def _together(heading: str, *options: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
            command.__click_params__[-1].heading = heading
        return command

    return apply


def _fields_option(flag: str, help: str) -> Decorator:
    return _option(flag, f"{help} Comma-separated.", type=Names(), multiple=True, callback=_names)


def _all_parameters() -> list[click.Parameter]:
    group: Any = click.get_current_context().find_root().command
    return [param for command in group.commands.values() for param in command.params]


def warn_of_mistyped_variables() -> None:
    """Warn only of near misses: Kubernetes sets other variables with our prefix."""
    known = {str(param.envvar).removeprefix(_PREFIX) for param in _all_parameters() if param.envvar}
    given = {name.removeprefix(_PREFIX) for name in os.environ if name.startswith(_PREFIX)}
    for name in sorted(given - known):
        for meant in difflib.get_close_matches(name.upper(), known, n=1, cutoff=0.75):
            log.warning("%s is ignored; did you mean %s?", _PREFIX + name, _PREFIX + meant)


def _read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """One file may serve both `run` and `send`, so it takes any option of either."""
    if path is None:
        return
    try:
        config = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise click.BadParameter(
            f"cannot read {path}: {getattr(error, 'strerror', error)}"
        ) from None
    known = {param.name: param for param in _all_parameters()}
    context.default_map = {}
    for key, value in config.items():
        if not (param := known.get(key.replace("-", "_"))):
            raise click.BadParameter(f"{path} sets {key!r}, which is not an option")
        if isinstance(value, dict):
            value = [f"{name}={setting}" for name, setting in _flat(value).items()]
        is_single = param.multiple and not isinstance(value, list)
        context.default_map[param.name] = [value] if is_single else value


def _flat(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML reads `client.rack = 1` as a table in a table."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _pairs(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in item for item in items):
        raise click.BadParameter("write NAME=VALUE")  # It may be a secret, so it is not quoted.
    return dict(item.split("=", 1) for item in items)


def _names(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name.strip() for item in items for name in item.split(",") if name.strip())


def _crosses(
    context: click.Context, param: click.Parameter, items: tuple[str, ...]
) -> tuple[str, ...]:
    for item in items:
        if item.strip() and ":" not in item:
            return (item,)  # Whole, for the schema to refuse as it was typed.
    return _names(context, param, items)


common = _together(
    "General",
    _option("--json", "Print the result as one JSON object.", is_flag=True),
    _option(
        "--log-format", "How to write the log.", type=click.Choice(["text", "json"]), default="text"
    ),
    _option(
        "--config",
        "A TOML file of options.",
        type=_FILE,
        is_eager=True,
        expose_value=False,
        callback=_read_config,
    ),
)

model = _together(
    "Model",
    _option("--model", "The learner.  [default: bayes]", type=click.Choice(MODELS)),
    _option(
        "--model-option",
        "A parameter of the learner, such as forgetting=none.",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_pairs,
    ),
    _option(
        "--initial-model",
        "Start a new state from this saved model.",
        type=click.Path(path_type=Path),
    ),
    _option("--no-learn", "Score and monitor, and never change the model.", is_flag=True),
    _option("--amend", "Apply changed options to an existing state.", is_flag=True),
    _option(
        "--reference",
        "What posterior drift is measured from.",
        type=click.Choice(["rolling", "pinned"]),
        default="rolling",
    ),
)

events = _together(
    "Fields",
    _option("--root", "The event is the object at this path, such as payload.", metavar="FIELD"),
    _option("--label", "The field with the label.", metavar="FIELD", default="label"),
    _option("--id", "The field with the event's id.", metavar="FIELD", default="id"),
    _option("--weight", "The field with a sample weight.", metavar="FIELD"),
    _option("--time", "The field with the event's time.", metavar="FIELD"),
    _option("--positive", "The label that counts as positive.", metavar="VALUE"),
    _fields_option("--ignore", "Fields to drop."),
    _fields_option("--categorical", "Fields whose numbers are categories."),
    _fields_option("--text", "Fields of free text, each read as its set of words."),
    _option(
        "--cross",
        "Make each pair of values of two fields a category. Repeat it for more crosses.",
        metavar="A:B",
        type=Names(),
        multiple=True,
        callback=_crosses,
    ),
)

files = _together(
    "Reading a file",
    _option("--encoding", "Of a text file that is not UTF-8, such as cp1252.", metavar="NAME"),
    _fields_option("--columns", "The names of a CSV's columns, if it has no header."),
    _option("--separator", "A CSV's separator, if it is in doubt.", metavar="MARK"),
    _option("--decimal", "The decimal mark, if it is in doubt.", metavar="MARK"),
)

results = _together(
    "State and results",
    _option(
        "--state",
        "The folder for checkpoints.  [default: named after SOURCE]",
        metavar="DIR",
        type=Path,
    ),
    _option("--no-state", "Keep no checkpoints.", is_flag=True),
    _option("--checkpoint-every", "Time between checkpoints.", type=Duration(), default="5s"),
    _option("--history-size", "The most disk for snapshots.", type=Size(), default="1GB"),
    _option("--output", "Where scores go.", metavar="DEST"),
    _fields_option("--keep", "Fields to copy to the scores. $key is a Kafka record's key."),
    _option(
        "--baseline",
        "The field with another model's probability, to compare with. It is no feature.",
        metavar="FIELD",
    ),
    _option("--dead-letter", "Where rejected records go.", metavar="DEST"),
)

late_labels = _together(
    "Labels that come late or never",
    _option("--label-wait", "Join labels that come up to this late, by id.", type=Duration()),
    _option("--labels", "Labels on a source of their own.", metavar="SOURCE"),
    _option(
        "--unlabelled",
        "What it means if an event gets no label.",
        type=click.Choice(["drop", "negative"]),
        default="drop",
    ),
    _option(
        "--max-waiting", "The most events that wait.", type=click.IntRange(1), default=2_000_000
    ),
)

serving = _together(
    "HTTP",
    _option(
        "--port",
        "The HTTP port.  [default: 8000 if it is free; none for a file]",
        type=click.IntRange(0, 65535),
    ),
    _option("--host", "The address to listen on.", default="127.0.0.1"),
)

consuming = _together(
    "Reading a topic",
    _option("--group", "Learn one model with the other workers of this name.", metavar="NAME"),
    _option(
        "--schema-registry",
        "For Avro, Protobuf and JSON Schema. With a password, set STREAM_LOGIT_SCHEMA_REGISTRY.",
        metavar="URL",
    ),
    _option("--exit-at-end", "Stop when caught up with a topic.", is_flag=True),
    _option(
        "--start",
        "Where a new state starts on a topic: earliest, latest, a time, or an age such as 2h."
        "  [default: earliest]",
        type=Time(*STARTS),
    ),
    _option("--skip-gaps", "Go on past records that left the topic unread.", is_flag=True),
)

kafka = _together(
    "Connecting to Kafka",
    _option(
        "--kafka-client", "The client library.", type=click.Choice(LIBRARIES), default=LIBRARIES[0]
    ),
    _option(
        "--kafka-setting",
        "Any setting of that library.",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_pairs,
    ),
    _option("--compression", "For what is sent to Kafka.", type=click.Choice(COMPRESSIONS)),
    _option("--tls", "Encrypt the connection to Kafka.", is_flag=True),
    _option("--tls-ca", "The authority to trust.", type=_FILE),
    _option("--tls-cert", "A client certificate.", type=_FILE),
    _option("--tls-key", "The client certificate's key.", type=_FILE),
    _option("--sasl-mechanism", "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.", metavar="NAME"),
    _option("--sasl-username", "The SASL user.", metavar="NAME"),
    _option("--sasl-password", "Better given as STREAM_LOGIT_SASL_PASSWORD.", metavar="SECRET"),
)

sending = _together(
    "Sending",
    _option(
        "--partitions", "Of the topic, if it has to be created.", type=click.IntRange(1), default=1
    ),
    _option("--rate", "The most events to send in a second.", type=float),
)


def fill(kind: Any, given: Given, **others: Any) -> Any:
    """Build a dataclass from the options that are named like its fields."""
    return kind(**{f.name: given[f.name] for f in fields(kind) if f.name in given} | others)


def given_fields(given: Given) -> Given:
    """The options of a schema that the user has set. The model's own schema has the rest."""
    from stream_logit.features.schema import Schema

    origin = click.get_current_context().get_parameter_source
    names = given.keys() & {*Schema().options(), "decimal"}
    chosen = {name: given[name] for name in names if origin(name) is not ParameterSource.DEFAULT}
    try:
        Schema(**chosen)
    except ValueError as error:
        raise StreamLogitError(str(error)) from None
    return chosen


def client_settings(given: Given) -> ClientSettings:
    return fill(ClientSettings, given, library=given["kafka_client"], extra=given["kafka_setting"])


def source_options(given: Given) -> SourceOptions:
    client = client_settings(given)
    return fill(SourceOptions, given, client=client, start=given.get("start") or STARTS[0])
