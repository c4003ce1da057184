"""The log, on standard error: one line for each message, as text or as JSON."""

import json
import logging
import sys
from datetime import UTC, datetime

_CONTROLS = {code: f"\\x{code:02x}" for code in [*range(32), *range(127, 160)]}


def plain(text: object) -> str:
    """Users' text without the characters that could start a line or steer a terminal."""
    return str(text).translate(_CONTROLS).encode("utf-8", "backslashreplace").decode()


class _Handler(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        moment, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        if self._as_json:
            entry = {"time": moment.isoformat(), "level": level, "message": record.getMessage()}
            line = json.dumps(entry | getattr(record, "fields", {}))
        else:
            line = f"{moment.astimezone():%Y-%m-%d %H:%M:%S} {level}: {plain(record.getMessage())}"
        # Standard error is looked up each time, as the progress display stands in for it.
        print(line, file=sys.stderr, flush=True)


def configure(log_format: str) -> None:
    logger = logging.getLogger("stream_logit")
    logger.handlers = [_Handler(log_format == "json")]
    logger.setLevel(logging.INFO)
