"""The settings of a group's own topics. Ones that would lose its state are refused."""

import logging

from stream_logit.errors import StreamLogitError
from stream_logit.streams.kafka.protocols import LARGEST_MESSAGE_BYTES, Admin
from stream_logit.streams.kafka.survey import patiently
from stream_logit.streams.kafka.topics import OutputTopic, ensure_topic

_FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1"}
_MODEL = {"cleanup.policy": "delete", **_FOR_EVER}
_COMPACTED = {"cleanup.policy": "compact"}
_PREFERRED = {"segment.bytes": str(64 << 20), "max.message.bytes": str(LARGEST_MESSAGE_BYTES)}
_FEWEST_MESSAGE_BYTES = 64 << 10

log = logging.getLogger(__name__)


def ensure_model_topic(admin: Admin, name: str) -> OutputTopic:
    return _ensure(admin, name, 1, [_MODEL])


def ensure_compacted_topic(admin: Admin, name: str, partitions: int) -> OutputTopic:
    return _ensure(admin, name, partitions, [_COMPACTED, _FOR_EVER])


def _ensure(admin: Admin, name: str, partitions: int, safe: list[dict[str, str]]) -> OutputTopic:
    """Any of the `safe` settings will do, and a new topic gets the first."""
    topic = ensure_topic(admin, name, partitions, safe[0], _PREFERRED)
    needed = ", ".join(map("=".join, safe[0].items()))
    if not topic.configs:
        log.warning("cannot check that %r has %s: allow DescribeConfigs on it", name, needed)
    elif not any(_has(topic, settings) for settings in safe):
        found = ", ".join(f"{key}={topic.configs.get(key)}" for key in safe[0])
        raise StreamLogitError(
            f"the topic {name!r} has {found}, so Kafka would delete the group's state; "
            f"it needs {needed}"
        )
    if topic.room() < _FEWEST_MESSAGE_BYTES:
        raise StreamLogitError(
            f"the topic {name!r} needs max.message.bytes={LARGEST_MESSAGE_BYTES}"
        )
    if topic.replicas == 1 and patiently(admin.broker_count) > 1:
        log.warning("%r has one replica, so the loss of one broker loses the group's state", name)
    return topic


def _has(topic: OutputTopic, settings: dict[str, str]) -> bool:
    return all(topic.configs.get(key, value) == value for key, value in settings.items())
