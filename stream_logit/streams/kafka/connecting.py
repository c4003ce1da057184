"""Picks the client library."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from stream_logit.errors import StreamLogitError
from stream_logit.streams.kafka.protocols import Client
from stream_logit.streams.options import ClientSettings

_OURS_ALONE = {
    "auto.offset.reset": "--start and --skip-gaps",
    "enable.auto.commit": "--state",
    "transactional.id": "--group",
}


def connect(servers: Sequence[str], settings: ClientSettings) -> Client:
    for name in settings.dotted:
        if instead := _OURS_ALONE.get(name):
            raise StreamLogitError(f"--kafka-setting cannot change {name}; use {instead}")
    _check_tls_files(settings)
    if settings.library == "kafka-python":
        from stream_logit.streams.kafka.kafka_python import admin, connection, consumer, producer

        return _client(
            connection.Connection(servers, settings),
            admin.KafkaPythonAdmin,
            consumer.KafkaPythonConsumer,
            producer.KafkaPythonProducer,
            consumer.KafkaPythonMember,
            producer.KafkaPythonTransactor,
        )
    try:
        from stream_logit.streams.kafka.confluent.admin import ConfluentAdmin
        from stream_logit.streams.kafka.confluent.connection import Connection
        from stream_logit.streams.kafka.confluent.consumer import ConfluentConsumer, ConfluentMember
        from stream_logit.streams.kafka.confluent.producer import (
            ConfluentProducer,
            ConfluentTransactor,
        )
    except ImportError:
        raise StreamLogitError(
            "--kafka-client confluent needs its library: pip install confluent-kafka"
        ) from None
    return _client(
        Connection(servers, settings),
        ConfluentAdmin,
        ConfluentConsumer,
        ConfluentProducer,
        ConfluentMember,
        ConfluentTransactor,
    )


def _client(connection: object, *kinds: Callable[..., Any]) -> Client:
    return Client(*(functools.partial(kind, connection) for kind in kinds))


def _check_tls_files(settings: ClientSettings) -> None:
    """The libraries would report a missing file late, and as a failure to connect."""
    paths = {"ca": settings.tls_ca, "cert": settings.tls_cert, "key": settings.tls_key}
    for name, path in paths.items():
        try:
            if path and b"-----BEGIN" not in Path(path).read_bytes():
                raise StreamLogitError(f"--tls-{name} {path} is not a PEM file")
        except OSError as error:
            raise StreamLogitError(f"cannot read --tls-{name} {path}: {error.strerror}") from None
