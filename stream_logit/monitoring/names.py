"""What alarms, metrics and charts call a feature."""

import zlib

_LONGEST = 120


def valid(text: object) -> str:
    """A name, or a file's, may hold bytes that are not Unicode."""
    return str(text).encode(errors="backslashreplace").decode()


def printable(name: object) -> str:
    r"""Valid Unicode of bounded length. Markup is left for the page to escape.

    >>> printable("price\ud800")
    'price\\ud800'
    """
    text = valid(name)
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST - 9]}…{zlib.crc32(text.encode()):08x}"
