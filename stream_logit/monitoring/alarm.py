"""What a drift test reports."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

from stream_logit.features.names import Name
from stream_logit.models.scores import Label
from stream_logit.monitoring.names import printable

Kind = Literal[
    "weight",
    "base_rate",
    "input_mean",
    "input_spread",
    "category_mix",
    "missing",
    "vanished",
    "new_categories",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
"""The first two are changes in how labels depend on events, the rest in the events alone."""

_RATES = {
    "missing": "is missing from",
    "vanished": "is absent from",
    "new_categories": "has a new category in",
}
_NAMED_OTHERS = 5


@dataclass(frozen=True)
class Alarm:
    """One change in the stream.

    >>> Alarm(event=5248, kind="weight", feature="amount", shift=-0.93).message
    'The weight of amount fell, by about 0.9 logits per typical change in it.'
    """

    event: int
    """How many events the monitor had seen when it raised the alarm."""
    kind: Kind
    feature: Name | None
    """None for a change of base rate."""
    shift: float
    """Signed size: logits for a weight or base rate, standard deviations for an input's mean
    or spread, and otherwise a share of events."""
    label: Label | None = None
    """The class whose weight or base rate moved, if the model is multinomial."""
    before: float | None = None
    after: float | None = None
    """The input's mean, standard deviation or share of events, before and after the change."""
    category: str | None = None
    """In a change of mix, the category whose share moved most clearly, as in "country=NO"."""
    others: tuple[Name, ...] = ()
    """The other fields that changed along with an input."""
    other_changes: tuple[str, ...] = field(default=(), repr=False)
    """A sentence on each of the first few `others` that has been measured, or on the base rate."""
    column: int = field(default=0, repr=False)
    """The feature's place in the vocabulary, or that of one of the field's categories."""
    time: float = field(default_factory=time.time, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("others", "other_changes"):  # They are saved as lists.
            object.__setattr__(self, name, tuple(getattr(self, name)))

    def along_with(self, others: list[Name], measured: list[Self]) -> Self:
        """`measured` has the changes of the first `others`."""
        changes = tuple(alarm._change for alarm in measured[:_NAMED_OTHERS])
        return replace(self, others=tuple(others), other_changes=changes)

    @property
    def direction(self) -> Literal["up", "down"]:
        return "up" if self.shift > 0 else "down"

    @property
    def message(self) -> str:
        sentences = [self._change, *self.other_changes]
        names = ", ".join(map(printable, self.others[len(self.other_changes) : _NAMED_OTHERS]))
        if (more := len(self.others) - _NAMED_OTHERS) > 0:
            names = f"{names} and {more:,} more" if names else f"{more:,} more"
        if names:
            sentences.append(f"At the same time, {names} changed.")
        return " ".join(sentences)

    @property
    def _change(self) -> str:
        name = printable(self.feature)
        moved = "rose" if self.shift > 0 else "fell"
        for_class = "" if self.label is None else f" for class {printable(self.label)}"
        size = f"{moved}, by about {abs(self.shift):.1f} logits"
        if self.kind == "base_rate":
            return f"The base rate{for_class} {size}."
        if self.kind == "weight":
            return f"The weight of {name}{for_class} {size} per typical change in it."
        if self.kind in ("input_mean", "input_spread"):
            before, after = _rounded(self.before or 0.0, self.after or 0.0)
            what = self.kind.removeprefix("input_")
            return f"The {what} of {name} {moved} from {before} to about {after}."
        if self.kind == "category_mix":
            shares = f"from {self.before:.0%} to about {self.after:.0%}"
            return f"The mix of {name} changed: {printable(self.category)} {moved} {shares}."
        return f"{name} {_RATES[self.kind]} {self.after:.0%} of events, up from {self.before:.0%}."


def _rounded(before: float, after: float) -> list[str]:
    """To three digits, or as many as tell them apart.

    >>> _rounded(34.2375, 2569.04), _rounded(19008.53, 19014.61)
    (['34.2', '2,570'], ['19,008.5', '19,014.6'])
    """
    ratio = max(abs(before), abs(after)) / abs(after - before) if after != before else 1.0
    digits = 3 + max(int(math.log10(ratio)), 0)
    return [f"{float(f'{value:.{digits}g}'):,.15g}" for value in (before, after)]
