"""Words the failures of either client library, without any secret."""

import re
from collections.abc import Sequence

from stream_logit.streams.kafka.protocols import KafkaError
from stream_logit.streams.options import ClientSettings

_SECRET_NAME = re.compile(r"pass|secret|key|token|jaas|proxy|oauth", re.IGNORECASE)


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
