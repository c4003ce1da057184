"""`stream-logit run`: from options to a worker in the loop."""

import json
import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

from stream_logit.cli import display, options
from stream_logit.cli.default_state import default_folder
from stream_logit.cli.options import Given
from stream_logit.errors import StreamLogitError
from stream_logit.models.saving import read_state
from stream_logit.persistence.archive import State
from stream_logit.persistence.folder import FolderInUseError
from stream_logit.service import loop
from stream_logit.service.lone_worker import LoneWorker
from stream_logit.service.predecessor import Predecessor
from stream_logit.service.published import PublishedState, logging_problems
from stream_logit.service.settings import Settings, starting_model
from stream_logit.service.stopping import StopRequest
from stream_logit.service.warm_up import warm_up
from stream_logit.service.worker import Worker
from stream_logit.streams.kafka.address import Address, is_kafka

log = logging.getLogger(__name__)


def run_source(given: Given, stop: StopRequest) -> None:
    settings = _settings(given)

    def start(resources: ExitStack) -> Worker:
        nonlocal settings
        if not settings.group:
            return LoneWorker(settings, resources)
        from stream_logit.service.group.worker import GroupWorker

        while True:
            try:
                return GroupWorker(settings, resources, stop)
            except FolderInUseError:
                if given["state"]:
                    raise
                settings = _settings(given)  # Another worker took the same free folder just now.

    is_served = given["port"] is not None or is_kafka(settings.source)
    summary = run_worker(start, given, stop, is_served=is_served)
    if summary["rejected"] and not summary["events"]:
        sys.exit(1)


def run_worker(
    start: Callable[[ExitStack], Worker], given: Given, stop: StopRequest, *, is_served: bool
) -> State:
    with ExitStack() as resources:
        published = PublishedState()
        if is_served:
            from stream_logit.service.http.server import serving

            url = resources.enter_context(serving(published, given["host"], given["port"]))
        worker = start(resources)
        settings, published.current_lag = worker.settings, worker.lag
        shows_scores = "-" in (settings.output, settings.dead_letter)
        stop.before_early_exit = lambda: _print(worker.summary(), given, shows_scores)
        is_new = not worker.counts.events
        if not (is_new or settings.group):  # A worker's own count is not its group's.
            log.info(
                "going on after %s events, from %s", f"{worker.counts.events:,}", settings.state
            )
        if is_served:
            log.info("dashboard at %s/ and metrics at %s/metrics", url, url)
        warm_up(worker.model, explains=is_served, merges=settings.group is not None)
        stop.start_work()

        is_watched = sys.stderr.isatty() and given["log_format"] == "text"
        show = None
        if is_watched and not (shows_scores and sys.stdout.isatty()):
            show = resources.enter_context(display.progress())
        is_published = is_served or is_kafka(settings.labels or "")
        if is_published:
            resources.enter_context(logging_problems(published))
        summary = loop.run(worker, stop, published if is_published else None, show)
        is_pipe = not (settings.is_file or is_kafka(settings.source))
        verdict = worker.diagnostics.verdict() if is_new and is_pipe and worker.finished else None
    _print(summary, given, shows_scores)
    if verdict:
        raise StreamLogitError(verdict)
    return summary


def _print(summary: State, given: Given, shows_scores: bool) -> None:
    if given["json"]:
        print(json.dumps(summary), flush=True)
    else:
        file = sys.stderr if shows_scores else sys.stdout
        print(display.closing_summary(summary), file=file, flush=True)


def _settings(given: Given) -> Settings:
    for address in filter(None, map(given.get, ("source", "labels", "output", "dead_letter"))):
        if is_kafka(address):
            Address.parse(address)  # Before any message can quote a password in it.
    if given["state"] and given["no_state"]:
        raise StreamLogitError("--state and --no-state contradict each other")
    parameters = {
        name.replace("-", "_"): _value(text) for name, text in given["model_option"].items()
    }
    initial = given["initial_model"] and read_state(given["initial_model"])
    model = starting_model(given["model"], parameters, initial)
    predecessor = None
    if initial and "positions" in initial and given["start"] in (None, "latest"):
        predecessor = None if given["no_learn"] else Predecessor(given["initial_model"], initial)
    bookmarks = predecessor.bookmarks() if predecessor else {}
    state = (
        None
        if given["no_state"]
        else given["state"] or default_folder(given["source"], given["group"])
    )
    return options.fill(
        Settings,
        given,
        model=model,
        model_options=parameters,
        predecessor=predecessor,
        reading=replace(options.source_options(given), bookmarks=bookmarks),
        fields=options.given_fields(given),
        state=state,
        checkpoint_seconds=given["checkpoint_every"],
    )


def _value(text: str) -> object:
    try:
        return json.loads(text.lower().replace("none", "null"))
    except ValueError:
        return text
