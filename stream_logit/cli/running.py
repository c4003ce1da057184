"""`stream-logit run`: from options to a worker in the loop."""

import json
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack

from stream_logit.cli import display, options
from stream_logit.cli.default_state import default_folder
from stream_logit.cli.options import Given
from stream_logit.errors import StreamLogitError
from stream_logit.persistence.archive import State
from stream_logit.service import loop
from stream_logit.service.lone_worker import LoneWorker
from stream_logit.service.published import PublishedState
from stream_logit.service.settings import Settings, starting_model
from stream_logit.service.worker import Worker
from stream_logit.streams.contract import Fields
from stream_logit.streams.kafka.address import Address, is_kafka

log = logging.getLogger(__name__)


def run_source(given: Given) -> None:
    settings = _settings(given)

    def start(resources: ExitStack) -> Worker:
        if not settings.group:
            return LoneWorker(settings, resources)
        from stream_logit.service.group.worker import GroupWorker

        return GroupWorker(settings, resources)

    is_served = given["port"] is not None or is_kafka(settings.source)
    summary = run_worker(start, given, is_served=is_served)
    if summary["rejected"] and not summary["events"]:
        sys.exit(1)


def run_worker(start: Callable[[ExitStack], Worker], given: Given, *, is_served: bool) -> State:
    with ExitStack() as resources:
        published = PublishedState() if is_served else None
        if published:
            from stream_logit.service.http.server import serving

            url = resources.enter_context(serving(published, given["host"], given["port"]))
        worker = start(resources)
        if worker.counts.events:
            log.info(
                "going on after %s events, from %s",
                f"{worker.counts.events:,}",
                worker.settings.state,
            )
        if published:
            log.info("dashboard at %s/ and metrics at %s/metrics", url, url)
        is_watched = sys.stderr.isatty() and given["log_format"] == "text"
        shows_scores = "-" in (worker.settings.output, worker.settings.dead_letter)
        show = None
        if is_watched and not (shows_scores and sys.stdout.isatty()):
            show = resources.enter_context(display.progress())
        summary = loop.run(worker, published, show)
    if given["json"]:
        print(json.dumps(summary))
    else:
        print(display.closing_summary(summary), file=sys.stderr if shows_scores else sys.stdout)
    return summary


def _settings(given: Given) -> Settings:
    for address in filter(None, map(given.get, ("source", "labels", "output", "dead_letter"))):
        if is_kafka(address):
            Address.parse(address)  # Before any message can quote a password in it.
    if given["state"] and given["no_state"]:
        raise StreamLogitError("--state and --no-state contradict each other")
    parameters = {
        name.replace("-", "_"): _value(text) for name, text in given["model_option"].items()
    }
    model = starting_model(given["model"], parameters, given["initial_model"])
    state = (
        None
        if given["no_state"]
        else given["state"] or default_folder(given["source"], given["group"])
    )
    return options.fill(
        Settings,
        given,
        model=model,
        fields=options.fill(Fields, given, multiclass=model._multiclass),
        reading=options.source_options(given),
        state=state,
        checkpoint_seconds=given["checkpoint_every"],
    )


def _value(text: str) -> object:
    try:
        return json.loads(text.lower().replace("none", "null"))
    except ValueError:
        return text
