"""What alarms, metrics and charts call a feature."""

import zlib

from stream_logit.models.name_list import Name
from stream_logit.models.vocabulary import Vocabulary

_LONGEST = 120


def field_name(vocabulary: Vocabulary, column: int) -> Name:
    """The key in an event that the column comes from: "country" for "country=NO"."""
    (field,) = vocabulary.fields_of([column])
    return vocabulary.names([column])[0] if field is None else field


def printable(name: object) -> str:
    r"""Valid Unicode of bounded length. Markup is left for the page to escape.

    >>> printable("price\ud800")
    'price\\ud800'
    """
    encoded = str(name).encode(errors="backslashreplace")
    text = encoded.decode()
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST - 9]}…{zlib.crc32(encoded):08x}"
