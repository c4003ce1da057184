"""`stream-logit demo`: learn from simulated payments, or publish them to a topic."""

import json
import logging
from contextlib import ExitStack, closing

import msgspec

from stream_logit.cli import options
from stream_logit.cli.options import Given
from stream_logit.cli.running import run_worker
from stream_logit.demo.feed import Feed
from stream_logit.demo.payments import BETWEEN_CHANGES, FIRST_CHANGE
from stream_logit.demo.source import NAME, SimulatedSource
from stream_logit.errors import StreamLogitError
from stream_logit.service.lone_worker import LoneWorker
from stream_logit.service.settings import Settings, starting_model
from stream_logit.service.stopping import StopRequest
from stream_logit.streams.kafka.address import Address, is_kafka
from stream_logit.streams.kafka.sink import TopicSink

_USUAL_RATE = 1000
_TOP_RATE = 1_000_000

log = logging.getLogger(__name__)


def run_demo(given: Given, stop: StopRequest) -> None:
    rate = _USUAL_RATE if given["rate"] is None else given["rate"]
    if not 0 < rate <= _TOP_RATE:
        raise StreamLogitError(f"--rate must be above 0, and at most {_TOP_RATE:,}")
    feed = Feed(rate, given["duration"])
    if given["send"]:
        _publish(feed, given, stop)
    else:
        _learn(feed, given, stop)


def _learn(feed: Feed, given: Given, stop: StopRequest) -> None:
    def start(resources: ExitStack) -> LoneWorker:
        _introduce()
        return LoneWorker(
            Settings(NAME, starting_model(None, {}, None)), resources, SimulatedSource(feed)
        )

    run_worker(start, given, stop, is_served=True)


def _publish(feed: Feed, given: Given, stop: StopRequest) -> None:
    if not is_kafka(given["send"]):
        raise StreamLogitError("--send takes a topic, as in kafka://host:port/topic")
    address, client = Address.parse(given["send"]), options.source_options(given).client
    with closing(TopicSink(address, client, given["partitions"])) as sink:
        stop.start_work()
        _introduce()
        while not (feed.finished or stop.is_set()):
            sink.send((event["id"].encode(), msgspec.json.encode(event)) for event in feed.take())
            sink.commit()
    sent = feed.taken
    print(json.dumps({"events": sent}) if given["json"] else f"Sent {sent:,} simulated events.")


def _introduce() -> None:
    log.info(
        "these payments are simulated; the pattern of fraud changes at event %s, "
        "then every %s. Ctrl-C stops",
        f"{FIRST_CHANGE:,}",
        f"{BETWEEN_CHANGES:,}",
    )
