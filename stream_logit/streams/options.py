"""How to read a source and how to reach Kafka."""

import re
import string
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stream_logit.errors import StreamLogitError

LIBRARIES = ("kafka-python", "confluent")
SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
COMPRESSIONS = ("none", "gzip", "snappy", "lz4", "zstd")
STARTS = ("earliest", "latest")

_REGISTRY_URL = re.compile(
    r"https?://([^/?#@\[\]\s]+@)?([\w.-]+|\[[\d:a-f]+\])(:\d+)?(/[^?#@,\s]*)?", re.ASCII
)


@dataclass(frozen=True)
class ClientSettings:
    library: str = "kafka-python"
    tls: bool = False
    """Implied by any of the three files."""
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    sasl_mechanism: str | None = None
    """PLAIN if there is only a user name."""
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    compression: str | None = None
    extra: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Any setting of the library, by its own name. These may be secrets too."""

    def __post_init__(self) -> None:
        _check_choice("--kafka-client", self.library, LIBRARIES)
        _check_choice("--sasl-mechanism", self.mechanism, SASL_MECHANISMS)
        _check_choice("--compression", self.compression, COMPRESSIONS)
        if self.mechanism and not (self.sasl_username and self.sasl_password):
            raise StreamLogitError(
                "SASL needs --sasl-username, and a password in STREAM_LOGIT_SASL_PASSWORD"
            )
        if self.tls_key and not self.tls_cert:
            raise StreamLogitError("--tls-key needs --tls-cert")

    @property
    def mechanism(self) -> str | None:
        if self.sasl_mechanism:
            return self.sasl_mechanism.upper()
        return "PLAIN" if self.sasl_username else None

    @property
    def dotted(self) -> dict[str, str]:
        """`extra`, with the names spelled as Kafka's documentation spells them."""
        return {name.replace("_", "."): value for name, value in self.extra.items()}

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert)

    @property
    def security_protocol(self) -> str:
        transport = "SSL" if self.uses_tls else "PLAINTEXT"
        return f"SASL_{transport}" if self.mechanism else transport


class Bookmark(NamedTuple):
    topic_id: str
    offset: int


@dataclass(frozen=True)
class SourceOptions:
    exit_at_end: bool = False
    start: str | float = "earliest"
    """Where a new state starts on a topic: one of `STARTS`, or a Unix time."""
    bookmarks: Mapping[str, Bookmark] = field(default_factory=dict)
    """By partition, where another state has got to. A new one starts there instead."""
    skip_gaps: bool = False
    separator: str | None = None
    """One character, or `tab`."""
    decimal: str | None = None
    encoding: str | None = None
    columns: Sequence[str] = ()
    """The names of a CSV's columns, if it has no header."""
    batch_bytes: int = sys.maxsize
    """About the most of a file in one batch, if that is less than its format takes."""
    schema_registry: str | None = field(default=None, repr=False)
    """Its URL, which may hold a password."""
    client: ClientSettings = field(default_factory=ClientSettings)

    def __post_init__(self) -> None:
        _check_choice("--decimal", self.decimal, (".", ","))
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError, UnicodeError:
            raise StreamLogitError(f"--encoding: there is no encoding {self.encoding!r}") from None
        if self.schema_registry and not _REGISTRY_URL.fullmatch(self.schema_registry):
            raise StreamLogitError(
                "--schema-registry takes a URL such as https://user:password@host:8081, with any "
                "/, ?, # or @ in the password percent-encoded"
            )
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator not in {None, "\t", *string.punctuation} - {'"'}:
            raise StreamLogitError("--separator takes one punctuation mark, or 'tab'")


def _check_choice(option: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise StreamLogitError(f"{option} takes {' or '.join(map(repr, choices))}, not {value!r}")
