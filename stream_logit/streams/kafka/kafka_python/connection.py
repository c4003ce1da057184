"""Builds the library's clients from our settings, and translates its errors."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors

from stream_logit.errors import StreamLogitError
from stream_logit.streams.kafka.failures import cannot_connect, redact
from stream_logit.streams.kafka.kafka_python.logs import connection_failures, most_telling
from stream_logit.streams.kafka.protocols import CONNECT_SECONDS, KafkaError, OutOfRangeError
from stream_logit.streams.options import ClientSettings

_DEFAULTS = KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
_DEFAULTS |= KafkaProducer.DEFAULT_CONFIG


class Connection:
    def __init__(self, servers: Sequence[str], settings: ClientSettings) -> None:
        self.settings = settings
        self._servers = servers
        self._extra = dict(_typed_setting(*item) for item in settings.extra.items())

    def build(self, kind: Any, **config: Any) -> Any:
        """Connect one of the library's three clients, with the settings that it knows."""
        # Whatever the user's settings say, only a member is in a group, and it is in ours.
        config = self._common_config() | config | self._extra | {"group_id": config.get("group_id")}
        with connection_failures() as causes:
            try:
                return kind(**{key: config[key] for key in config if key in kind.DEFAULT_CONFIG})
            except (errors.KafkaConfigurationError, ValueError, TypeError) as error:
                said = redact(error, self.settings)
                raise StreamLogitError(f"kafka-python refuses its settings: {said}") from None
            except (errors.KafkaError, OSError) as error:
                cause = most_telling([*causes, error])
                raise cannot_connect(self._servers, self.settings, cause) from None

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        """Turn the library's errors into ours."""
        try:
            yield
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
            raise OutOfRangeError(redact(error, self.settings)) from None
        except (errors.KafkaError, OSError) as error:
            raise KafkaError(redact(error, self.settings)) from None

    def _common_config(self) -> dict[str, Any]:
        settings = self.settings
        return {
            "bootstrap_servers": list(self._servers),
            "client_id": "stream-logit",
            "bootstrap_timeout_ms": 1000 * CONNECT_SECONDS,
            "reconnect_backoff_max_ms": 1000,
            "allow_auto_create_topics": False,
            "metrics_enabled": False,
            "security_protocol": settings.security_protocol,
            "ssl_cafile": settings.tls_ca,
            "ssl_certfile": settings.tls_cert,
            "ssl_keyfile": settings.tls_key,
            "sasl_mechanism": settings.mechanism,
            "sasl_plain_username": settings.sasl_username,
            "sasl_plain_password": settings.sasl_password,
        }


def _typed_setting(name: str, text: str) -> tuple[str, Any]:
    """The library wants each setting in the type of its default."""
    key = name.replace(".", "_")
    if key not in _DEFAULTS:
        raise StreamLogitError(f"kafka-python has no setting {name!r}")
    try:
        if key == "api_version":
            return key, tuple(map(int, text.split(".")))
        if text != "all" and (isinstance(_DEFAULTS[key], int | float) or key.endswith("_bytes")):
            return key, json.loads(text.lower())
    except ValueError:
        raise StreamLogitError(f"the setting {name!r} takes a number, true or false") from None
    return key, text
