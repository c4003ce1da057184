"""What alarms, metrics and charts call a feature."""

import zlib

_LONGEST = 120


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
