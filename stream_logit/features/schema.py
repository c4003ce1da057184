"""How the fields of raw events are read. A learner saves its schema with its weights."""

import dataclasses
import functools
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, Self

from stream_logit.features.type_votes import VOTES_TO_SETTLE, Kind, Votes
from stream_logit.persistence.archive import State


class Role(Enum):
    """Each value is the option that assigns the role. A later one beats an earlier one."""

    CATEGORICAL = "categorical"
    TEXT = "text"
    IGNORE = "ignore"
    ID = "id"
    TIME = "time"
    WEIGHT = "weight"
    BASELINE = "baseline"
    LABEL = "label"


LIST_ROLES = (Role.CATEGORICAL, Role.TEXT, Role.IGNORE)
"""Any number of fields may have these, and an object passes them on to its fields."""
FEATURE_ROLES = (None, Role.CATEGORICAL, Role.TEXT)


class Scale(NamedTuple):
    """The first values of a crossed number."""

    size: int = 0
    mean: float = 0.0
    squares: float = 0.0
    """Of the deviations from the mean."""


def _learned(**default: Any) -> Any:
    return field(compare=False, repr=False, **default)


@dataclass(frozen=True, kw_only=True)
class Schema:
    """Has a learner read raw events as `stream-logit run` does with the options of these names.

    Examples
    --------
    >>> from stream_logit import BayesianLogisticRegression
    >>> schema = Schema(categorical=["zip"], text=["note"], cross=["zip:plan"])
    >>> model = BayesianLogisticRegression(schema=schema)
    >>> model.learn_one({"id": 7, "zip": 1001, "plan": "gold", "note": "Hi", "fee": "$2"}, True)
    >>> sorted(model.weights)
    ['fee', 'note=hi', 'plan=gold', 'zip:plan=1001:gold', 'zip=1001']
    """

    root: str | None = None
    label: str = "label"
    id: str = "id"
    weight: str | None = None
    time: str | None = None
    baseline: str | None = None
    positive: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    cross: Sequence[str] = ()
    decimal: str | None = field(default=None, compare=False)

    types: Mapping[str, Votes] = _learned(default_factory=dict)
    scales: Mapping[str, Scale] = _learned(default_factory=dict)
    calendar: bool = _learned(default=True)
    """Whether a date gives its hour and weekday."""
    verbatim: bool = _learned(default=False)
    """Whether categories keep their spelling, as the model has learned some in an untidy one."""

    def __post_init__(self) -> None:
        for option in ("ignore", "categorical", "text", "cross"):
            names = getattr(self, option)
            names = [names] if isinstance(names, str) else names
            names = (name if isinstance(name, str) else ":".join(name) for name in names)
            object.__setattr__(self, option, tuple(sorted(set(names))))
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal takes '.' or ',', not {self.decimal!r}")
        for cross in self.cross:
            sides = set(map(folded, cross.split(":")))
            if cross.count(":") != 1 or len(sides - {""}) != 2:
                raise ValueError(f"a cross names two fields, as in A:B, not {cross!r}")
            for side in sides:
                if (role := self.roles.of(side)) not in FEATURE_ROLES:
                    raise ValueError(f"{side!r} cannot be crossed, as --{role.value} names it")

    @property
    def roles(self) -> Roles:
        return _roles(self)

    def options(self) -> dict[str, Any]:
        """What was chosen, as against what was learned from events."""
        chosen = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.compare}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in chosen.items()}

    def named_fields(self) -> Iterator[tuple[str, str]]:
        """Each option with each field that it names."""
        for option, value in self.options().items():
            for name in [value] if isinstance(value, str) else value or ():
                if name and option != "positive":
                    yield from ((option, side) for side in name.split(":", option == "cross"))

    def amended(self, **options: Any) -> Self:
        """With these options. A list of fields grows, and any other value is replaced."""
        for name, value in options.items():
            if isinstance(own := getattr(self, name), tuple):
                options[name] = (*own, *value)
        return self.replaced(**options)

    def replaced(self, **options: Any) -> Self:
        return dataclasses.replace(self, **options)

    def since(self, base: Self) -> Self:
        """With only what it has learned beyond `base`."""
        types, scales = self.types.items() - base.types.items(), self.scales.items()
        return dataclasses.replace(
            self, types=dict(sorted(types)), scales=dict(sorted(scales - base.scales.items()))
        )

    def merged(self, other: Self) -> Self:
        """With what another reader of the same stream has learned."""
        types, scales = dict(self.types), dict(self.scales)
        for name, votes in other.types.items():
            own = types.setdefault(name, votes)
            if votes.declared or _strength(votes) > _strength(own):
                types[name] = votes
        for name, scale in other.scales.items():
            scales[name] = max(scales.get(name, scale), scale, key=lambda scale: scale.size)
        return self.amended(categorical=other.categorical, types=types, scales=scales)

    def to_state(self) -> State:
        learned: State = {"types": self.types, "scales": self.scales}
        return vars(self) | {
            part: {name: list(values) for name, values in by_name.items()}
            for part, by_name in learned.items()
        }

    def __deepcopy__(self, _: object) -> Self:
        return self

    @classmethod
    def from_state(cls, state: State) -> Self:
        learned: State = {
            "types": {name: Votes(*votes) for name, votes in state["types"].items()},
            "scales": {name: Scale(*scale) for name, scale in state["scales"].items()},
        }
        return cls(**state | learned)


class Roles:
    """Names match whatever their letter case and surrounding spaces."""

    def __init__(self, schema: Schema) -> None:
        named = list(schema.named_fields())
        pairs = [(folded(n), role) for role in Role for option, n in named if option == role.value]
        self._own = dict(pairs)
        self._passed_on = {name: role for name, role in pairs if role in LIST_ROLES}
        # An ignored object is still opened for a label or another such field within it.
        self._opened = {
            outer for name, role in pairs if role not in LIST_ROLES for outer in lineage(name)[1:]
        }
        self.of = functools.lru_cache(1 << 14)(self._role)

    def _role(self, name: str) -> Role | None:
        own, *outer = lineage(name)
        role = self._own.get(own) or next(filter(None, map(self._passed_on.get, outer)), None)
        return None if role is Role.IGNORE and own in self._opened else role


_roles = functools.lru_cache(64)(Roles)


def folded(name: object) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def lineage(name: object) -> list[str]:
    """A name, and those of the objects that it is in.

    >>> lineage("User.home.zip")
    ['user.home.zip', 'user.home', 'user']
    """
    if "." not in (own := folded(name)):
        return [own]
    return list(dict.fromkeys(own.rsplit(".", cuts)[0] for cuts in range(own[:256].count(".") + 1)))


def _strength(votes: Votes) -> tuple[int, int, bool]:
    """Between two settled types, text wins: it can hold the values of both readers."""
    size = min(votes.size, VOTES_TO_SETTLE) + votes.settled
    return votes.declared, size, votes.kind is Kind.TEXT
