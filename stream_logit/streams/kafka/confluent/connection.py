"""Builds the library's clients from our settings, and translates its errors."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import confluent_kafka as kafka
from confluent_kafka import KafkaError as Code
from confluent_kafka import KafkaException, TopicPartition

from stream_logit.errors import StreamLogitError
from stream_logit.streams.kafka.failures import redact
from stream_logit.streams.kafka.protocols import KafkaError, OutOfRangeError, Partition
from stream_logit.streams.options import ClientSettings

# Without a logger the library writes to standard error.
_SILENT = logging.Logger("librdkafka", logging.CRITICAL + 1)


class Connection:
    def __init__(self, servers: Sequence[str], settings: ClientSettings) -> None:
        self.servers = servers
        self.settings = settings

    def build(self, kind: Any, config: Mapping[str, Any]) -> Any:
        """Make one of the library's three clients."""
        extra = self.settings.dotted
        if "group.id" in config:  # A member is in our group, whatever the user's settings say.
            extra.pop("group.id", None)
        elif kind is kafka.Consumer:  # The library demands a group, though it is never joined.
            extra.setdefault("group.id", "stream-logit")
        try:
            return kind({**self._common_config(), **config, **extra})
        except (KafkaException, ValueError, TypeError) as error:
            said = redact(error_text(error), self.settings)
            raise StreamLogitError(f"confluent-kafka refuses its settings: {said}") from None

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        """Turn the library's errors into ours."""
        try:
            yield
        except KafkaException as error:
            lost = error_code(error) in (Code._AUTO_OFFSET_RESET, Code._LOG_TRUNCATION)
            kind = OutOfRangeError if lost else KafkaError
            raise kind(redact(error_text(error), self.settings)) from None

    def _common_config(self) -> dict[str, Any]:
        settings = self.settings
        security = {
            "ssl.ca.location": settings.tls_ca,
            "ssl.certificate.location": settings.tls_cert,
            "ssl.key.location": settings.tls_key or settings.tls_cert,
            "sasl.mechanism": settings.mechanism,
            "sasl.username": settings.sasl_username,
            "sasl.password": settings.sasl_password,
        }
        return {
            "bootstrap.servers": ",".join(self.servers),
            "client.id": "stream-logit",
            "reconnect.backoff.max.ms": 1000,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "logger": _SILENT,
            "security.protocol": settings.security_protocol,
            **{name: str(value) for name, value in security.items() if value},
        }


def our_partition(partition: TopicPartition) -> Partition:
    return Partition(partition.topic, partition.partition)


def error_code(error: Exception) -> int | None:
    return error.args[0].code() if error.args and isinstance(error.args[0], Code) else None


def error_text(error: Exception) -> str:
    return str(error) if error_code(error) is None else error.args[0].str()
