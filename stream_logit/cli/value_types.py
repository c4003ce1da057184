"""How the values of options are spelled."""

import contextlib
import re
import time
from typing import Any

import click

from stream_logit.errors import StreamLogitError


class Duration(click.ParamType):
    name = "duration"
    _UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}  # noqa: RUF012

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = re.sub(r"^([\d.]+)$", r"\1s", str(value).lower().replace(" ", ""))
        part = r"(\d+(?:\.\d+)?)(ms|min|s|m|h|d)"
        if not re.fullmatch(f"(?:{part})+", text):
            self.fail(f"{value!r} is not a duration such as 90s, 30m, 1h30m or 2d", param, ctx)
        return sum(float(size) * self._UNITS[unit] for size, unit in re.findall(part, text))


class Time(click.ParamType):
    """A date, a Unix time, a duration that is counted back from now, or one of some words."""

    name = "time"

    def __init__(self, *words: str) -> None:
        self._words = words

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> str | float:
        if (word := str(value).strip().lower()) in self._words:
            return word
        if not word[-1:].isdigit():
            with contextlib.suppress(click.BadParameter):
                return time.time() - Duration().convert(word.removesuffix("ago"), param, ctx)
        from stream_logit.features.moments import read_moment

        try:
            return read_moment(value)
        except StreamLogitError as error:
            self.fail(", ".join([str(error), *self._words, "or an age such as 2h"]), param, ctx)


class Size(click.ParamType):
    name = "size"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(value).strip().lower())
        if not match:
            self.fail(f"{value!r} is not a size such as 500MB or 2GB", param, ctx)
        return float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")


class Names(click.ParamType):
    """Comma-separated, also in the environment, where a name may hold spaces."""

    name = "fields"
    envvar_list_splitter = ","

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value)
