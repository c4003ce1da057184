"""Picks the client library, and words its failures."""

import re
from collections.abc import Sequence
from pathlib import Path

from stream_logit.errors import StreamLogitError
from stream_logit.streams.kafka.client import Client, KafkaError
from stream_logit.streams.options import ClientSettings

_SECRET_NAME = re.compile(r"pass|secret|key|token|jaas|proxy|oauth", re.IGNORECASE)
_OURS_ALONE = {"auto.offset.reset": "--start and --skip-gaps", "enable.auto.commit": "--state"}


def connect(servers: Sequence[str], settings: ClientSettings) -> Client:
    for name in settings.extra:
        if instead := _OURS_ALONE.get(name.replace("_", ".")):
            raise StreamLogitError(f"--kafka-setting cannot change {name}; use {instead}")
    _check_tls_files(settings)
    if settings.library == "kafka-python":
        from stream_logit.streams.kafka.kafka_python import KafkaPythonClient

        return KafkaPythonClient(servers, settings)
    try:
        from stream_logit.streams.kafka.confluent import ConfluentClient
    except ImportError:
        raise StreamLogitError(
            "--kafka-client confluent needs its library: pip install confluent-kafka"
        ) from None
    return ConfluentClient(servers, settings)


def redact(message: object, settings: ClientSettings) -> str:
    """One line without any secret of the settings."""
    secrets = [value for name, value in settings.extra.items() if _SECRET_NAME.search(name)]
    text = str(message)
    for secret in sorted(filter(None, [settings.sasl_password, *secrets]), key=len, reverse=True):
        text = text.replace(secret, "***")
    return " ".join(text.split())


def cannot_connect(servers: Sequence[str], settings: ClientSettings, cause: object) -> KafkaError:
    said = redact(cause, settings)
    if re.search("certificate.verify", said, re.IGNORECASE):
        fix = "check --tls-ca, and that the certificate names this host"
    elif re.search("certificate|alert|PEM lib|key.values", said, re.IGNORECASE):
        fix = "check --tls-cert and --tls-key"
    elif re.search("authentication.?failed|sasl.?authentication|mechanism", said, re.IGNORECASE):
        fix = "check --sasl-mechanism, --sasl-username and the password"
    elif re.search("refused|resolve|dns", said, re.IGNORECASE):
        fix = "check the address, and that the broker is running"
    elif settings.mechanism:
        fix = "check whether the broker expects --tls, then the user name and password"
    else:
        fix = "check the address, and whether the broker expects --tls or SASL"
    return KafkaError(f"cannot connect to Kafka at {','.join(servers)} ({said[:300]}); {fix}")


def _check_tls_files(settings: ClientSettings) -> None:
    """The libraries would report a missing file late, and as a failure to connect."""
    paths = {"ca": settings.tls_ca, "cert": settings.tls_cert, "key": settings.tls_key}
    for name, path in paths.items():
        try:
            if path and b"-----BEGIN" not in Path(path).read_bytes():
                raise StreamLogitError(f"--tls-{name} {path} is not a PEM file")
        except OSError as error:
            raise StreamLogitError(f"cannot read --tls-{name} {path}: {error.strerror}") from None
