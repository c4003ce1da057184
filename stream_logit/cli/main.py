"""The `stream-logit` command."""

import gc
import logging
import os
import sys
from pathlib import Path
from typing import Any

import click

from stream_logit.cli import logs, options
from stream_logit.cli.value_types import Duration, Time
from stream_logit.errors import StreamLogitError
from stream_logit.service.stopping import stop_request

log = logging.getLogger(__name__)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="stream-logit")
def commands() -> None:
    """Logistic regression on event streams.

    Any option can also be set in the environment: --label-wait is STREAM_LOGIT_LABEL_WAIT.
    """


@commands.command()
@click.option(
    "--duration",
    envvar="STREAM_LOGIT_DURATION",
    type=Duration(),
    help="Stop after this long, such as 30s.",
)
@click.option(
    "--send",
    envvar="STREAM_LOGIT_SEND",
    metavar="TOPIC",
    help="Publish to kafka://host:port/topic instead of learning.",
)
@options.sending
@options.serving
@options.kafka
@options.common
def demo(**given: Any) -> None:
    """Learn from simulated payments that drift, with a live dashboard.

    It needs no broker. By default it makes 1,000 events a second, and listens on port 8000 or else
    any that is free.
    """
    logs.configure(given["log_format"])
    with stop_request() as stop:
        from stream_logit.cli.demo import run_demo

        run_demo(given, stop)


@commands.command(cls=options.HeadedCommand)
@click.argument("source", envvar="STREAM_LOGIT_SOURCE")
@options.model
@options.events
@options.files
@options.results
@options.late_labels
@options.serving
@options.consuming
@options.kafka
@options.common
def run(**given: Any) -> None:
    """Score each event, then learn from it if it has a label.

    SOURCE and DEST are a CSV or JSON Lines file (also gzipped, and Parquet for SOURCE), - for
    standard input or output, or kafka://host:port/topic.
    """
    logs.configure(given["log_format"])
    options.warn_of_mistyped_variables()
    with stop_request() as stop:
        from stream_logit.cli.running import run_source

        run_source(given, stop)


@commands.command(cls=options.HeadedCommand)
@click.argument("file")
@click.argument("topic")
@options.sending
@options.events
@options.files
@options.kafka
@options.common
def send(**given: Any) -> None:
    """Publish FILE's rows as events to TOPIC, which is kafka://host:port/topic."""
    logs.configure(given["log_format"])
    from stream_logit.features.schema import Schema
    from stream_logit.streams.sending import send

    reading = options.source_options(given)
    sent = send(
        given["file"],
        given["topic"],
        Schema(**options.given_fields(given)),
        client=reading.client,
        partitions=given["partitions"],
        rate=given["rate"],
        options=reading,
    )
    if given["json"]:
        click.echo(f'{{"events": {sent.events}, "rejected": {sent.rejected}}}')
    else:
        click.echo(f"Sent {sent.events:,} events, and rejected {sent.rejected:,} rows.")


@commands.command()
@click.argument("state", type=Path)
@click.option(
    "--top",
    default=40,
    show_default=True,
    type=click.IntRange(0),
    help="How many weights the table shows.",
)
@click.option("--at", type=Time(), help="Show the latest snapshot up to this time.")
@click.option("--since", type=Time(), help="Show what has changed since the snapshot of this time.")
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
def inspect(state: Path, top: int, at: float | None, since: float | None, as_json: bool) -> None:
    """Show the weights, totals, positions and alarms in a state folder or a saved model."""
    logs.configure("text")
    from stream_logit.cli.comparing import show_changes
    from stream_logit.cli.inspecting import inspect_state
    from stream_logit.models.saving import read_state

    if since is None:
        inspect_state(read_state(state, at), top, as_json)
    else:
        show_changes(read_state(state, since), read_state(state, at), top, as_json)


@commands.command()
@click.argument("state", type=Path)
@click.option("--json", "as_json", is_flag=True, help="Print the list in one JSON object.")
def history(state: Path, as_json: bool) -> None:
    """List the snapshots of the model that a state folder keeps."""
    logs.configure("text")
    from stream_logit.cli.history import show_history

    show_history(state, as_json)


@commands.command(cls=options.HeadedCommand)
@click.argument("state", type=Path)
@click.option(
    "--to", required=True, type=Time(), help="A time, in UTC without a zone, or an age such as 2h."
)
@options.kafka
@options.common
def rollback(**given: Any) -> None:
    """Restore the model of the latest snapshot up to a time.

    Positions and waiting events stay as they are, so nothing is read or scored twice. Stop a lone
    run first. For a group, STATE is any worker's folder, and all workers may keep running.
    """
    logs.configure(given["log_format"])
    from stream_logit.cli.history import show_rollback

    show_rollback(given["state"], given["to"], options.client_settings(given), given["json"])


def main() -> None:
    # The matrices here are small, and BLAS threads that wait for work burn a core each.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The model is the bottleneck, so parsing leaves it a core.
    os.environ.setdefault("POLARS_MAX_THREADS", str(min(max((os.cpu_count() or 1) - 1, 1), 4)))
    # Imports and batches make many objects, which would have the collector scan all the rest.
    gc.set_threshold(50_000)
    try:
        commands(prog_name="stream-logit")
    except StreamLogitError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(cause: str) -> None:
    log.error("%s", cause)
    sys.exit(1)
