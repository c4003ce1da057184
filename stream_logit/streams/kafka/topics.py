"""Finding the topics that we read, and creating those that we write."""

import difflib
import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stream_logit.errors import StreamLogitError
from stream_logit.streams.kafka.protocols import DEFAULT_MESSAGE_BYTES, Admin, KafkaError
from stream_logit.streams.kafka.survey import patiently, survey

REPLICAS = 3

_FRAMING_BYTES = 200
_FEWEST_MESSAGE_BYTES = 1024

log = logging.getLogger(__name__)


class OutputTopic(NamedTuple):
    name: str
    partitions: int
    replicas: int
    configs: dict[str, str]
    """Empty if we may not read them."""

    def room(self, most: int = DEFAULT_MESSAGE_BYTES) -> int:
        """The most bytes of key and value in one message, for a client that sends up to `most`."""
        limit = int(self.configs.get("max.message.bytes", DEFAULT_MESSAGE_BYTES))
        return min(limit, most) - _FRAMING_BYTES


def is_compacted(configs: Mapping[str, str]) -> bool:
    return "compact" in configs.get("cleanup.policy", "")


def require_topics(admin: Admin, names: Sequence[str]) -> None:
    found = patiently(lambda: admin.describe(names))
    for name in names:
        if name not in found:
            near = difflib.get_close_matches(name, admin.topic_names())
            hint = f"did you mean {' or '.join(map(repr, near))}?" if near else "create it first"
            raise StreamLogitError(f"the topic {name!r} does not exist; {hint}")


def ensure_topic(
    admin: Admin,
    name: str,
    partitions: int | None,
    needed: Mapping[str, str] | None = None,
    preferred: Mapping[str, str] | None = None,
) -> OutputTopic:
    """Create it if it is absent. A cluster may refuse the `preferred` settings."""
    if not patiently(lambda: admin.describe([name])):
        _create(admin, name, partitions, dict(needed or {}), dict(preferred or {}))
        log.info("created the topic %r", name)
    found = patiently(lambda: survey(admin, [name])).topics[name]
    configs = patiently(lambda: admin.configs(name))
    topic = OutputTopic(name, found.partitions, found.replicas, configs)
    if topic.room() + _FRAMING_BYTES < _FEWEST_MESSAGE_BYTES:
        raise StreamLogitError(
            f"the topic {name!r} needs a max.message.bytes of at least {_FEWEST_MESSAGE_BYTES}"
        )
    return topic


def _create(
    admin: Admin,
    name: str,
    partitions: int | None,
    needed: dict[str, str],
    preferred: dict[str, str],
) -> None:
    """Kafka's default is one replica, however many brokers it has. Some allow no choice."""
    replicas = min(patiently(admin.broker_count), REPLICAS)
    if replicas == REPLICAS:
        preferred["min.insync.replicas"] = str(REPLICAS - 1)
    for configs in (needed | preferred, needed):
        try:
            return admin.create(name, partitions, replicas, configs)
        except KafkaError as error:
            log.debug("Kafka did not create %r with %s: %s", name, configs, error)
    try:
        return admin.create(name, partitions, None, needed)
    except KafkaError as error:
        raise KafkaError(f"cannot create the topic {name!r}: {error}") from None
