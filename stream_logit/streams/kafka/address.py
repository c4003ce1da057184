"""Addresses of the form kafka://host:port[,host:port]/topic[,topic]."""

import re
from dataclasses import dataclass
from typing import Self

from stream_logit.errors import StreamLogitError

_FORM = "kafka://host:port/topic"
_SERVER = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(?::([0-9]{1,5}))?", re.ASCII)
_TOPIC = re.compile(r"[\w.-]{1,249}", re.ASCII)


def is_kafka(address: str) -> bool:
    """Any other URL is refused here, before a message about a missing file could quote it."""
    scheme = re.match(r"([a-z][\w+.-]*)://", address, re.IGNORECASE)
    if scheme and scheme[1].lower() != "kafka":
        raise StreamLogitError(f"{scheme[1]}:// is not supported; give a file, - or {_FORM}")
    return bool(scheme)


@dataclass(frozen=True)
class Address:
    servers: tuple[str, ...]
    topics: tuple[str, ...]

    @classmethod
    def parse(cls, address: str) -> Self:
        """No message quotes the address, which may hold a password.

        >>> Address.parse("kafka://a,b:9093/clicks,views")
        Address(servers=('a:9092', 'b:9093'), topics=('clicks', 'views'))
        """
        if "@" in address or "?" in address:
            raise StreamLogitError(
                "a Kafka address cannot hold credentials or settings; use --sasl-username, "
                "STREAM_LOGIT_SASL_PASSWORD and --kafka-setting"
            )
        hosts, _, names = address.partition("://")[2].removesuffix("/").partition("/")
        servers = []
        for host in hosts.split(","):
            if not (server := _SERVER.fullmatch(host)) or int(server[2] or 0) > 65535:
                raise StreamLogitError(f"the Kafka address has a bad host or port; write {_FORM}")
            servers.append(f"{server[1]}:{server[2] or 9092}")
        if not all(map(_TOPIC.fullmatch, names.split(","))):
            raise StreamLogitError(
                f"the Kafka address needs a topic of letters, digits, '.', '_' or '-': {_FORM}"
            )
        return cls(tuple(servers), tuple(dict.fromkeys(names.split(","))))
