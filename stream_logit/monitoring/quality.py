"""How good the served scores were. It is made of sums, which add across periods and workers."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.monitoring import estimates
from stream_logit.monitoring.capacity import grown
from stream_logit.monitoring.estimates import Estimate, share
from stream_logit.monitoring.kernels import scoring
from stream_logit.persistence.archive import State

_WEIGHT, _SAVED_LOSS, _THEIR_LOSS = range(scoring.MOMENTS)
_BIN_SUMS = ("weight", "predicted", "observed", "positive_squares", "negative_squares")
_THRESHOLDS = [
    place
    for place, edge in enumerate(scoring.EDGES.tolist())
    if f"{edge:.1e}"[:3] in ("1.0", "2.0", "5.0") or edge in (0.3, 0.7, 0.9)
]
_LEAST_PER_BIN = 10.0
_FAR_ODDS = 100.0


class Bin(NamedTuple):
    """Events with a score from `low` to `high`. Among many classes, that of the likeliest."""

    low: float
    high: float
    share: float
    predicted: float
    observed: Estimate


class Threshold(NamedTuple):
    """What acting on each score of at least `threshold` would have done."""

    threshold: float
    flagged: float
    precision: float
    recall: float


class Incumbent(NamedTuple):
    """Another model and ours, on the labelled events that both scored."""

    events: int
    log_loss: float
    our_log_loss: float
    difference: Estimate
    """Its log loss less ours, so ours is the better above zero."""
    gain: Estimate | None
    """That as a share of its log loss."""
    auc: Estimate | None
    our_auc: Estimate | None
    auc_difference: Estimate | None
    """Our AUC less its."""


@dataclass(frozen=True, eq=False)
class Quality:
    """Of labelled events, by sample weight. A figure that they leave undefined is None."""

    binary: bool = True
    sums: Floats = field(default_factory=lambda: np.zeros(1, scoring.SUMS).view(np.float64))
    """One record of `scoring.SUMS`, as numbers. Indexing by name gives its fields."""
    ranks: Floats = field(default_factory=lambda: np.zeros((1, 2, scoring.RANKS)))

    def __getitem__(self, name: str) -> Any:
        return self.sums.view(scoring.SUMS)[name][0]

    def __add__(self, other: Quality) -> Quality:
        ours, theirs = grown(self.ranks, *other.ranks.shape), grown(other.ranks, *self.ranks.shape)
        return Quality(self.binary and other.binary, self.sums + other.sums, ours + theirs)

    def __sub__(self, other: Quality) -> Quality:
        return self + Quality(other.binary, -other.sums, -other.ranks)

    @property
    def events(self) -> int:
        return int(self["events"])

    @property
    def positives(self) -> int | None:
        return int(self["positives"]) if self.binary else None

    @property
    def rare_events(self) -> int:
        """Those that were not of the commonest class."""
        return int(self["rare_events"])

    @property
    def log_loss(self) -> float | None:
        return share(self["loss"], self["weight"])

    @property
    def baseline_loss_sum(self) -> float:
        return float(self["baseline_sums"][_THEIR_LOSS])

    @property
    def baseline_log_loss(self) -> float | None:
        """That of always predicting the recent base rate."""
        return share(self.baseline_loss_sum, self["baseline_sums"][_WEIGHT])

    @property
    def gain(self) -> Estimate | None:
        """The share of the base rate's log loss that the model saves."""
        return self._saving("baseline", _THEIR_LOSS)

    @property
    def saved_nats(self) -> float:
        """The whole log loss saved, with sample weights scaled so that a rare event's is 1."""
        weight, saved, _ = self["baseline_sums"].tolist()
        return share(saved * self.rare_events, weight - self["baseline_correct"]) or 0.0

    @property
    def accuracy(self) -> float | None:
        return share(self["correct"], self["weight"])

    @property
    def baseline_accuracy(self) -> float | None:
        """That of always predicting the commonest class."""
        return share(self["baseline_correct"], self["baseline_sums"][_WEIGHT])

    @property
    def positive_rate(self) -> float | None:
        return self._binary_mean("tenth_observed")

    @property
    def mean_score(self) -> float | None:
        return self._binary_mean("tenth_predicted")

    @property
    def auc(self) -> Estimate | None:
        """Among many classes, the mean of each one's against the rest."""
        if self.binary:
            return self._auc(scoring.OURS)
        each = [area for k in range(len(self.ranks)) if (area := self._auc(k))]
        if not each:
            return None
        values, lows, highs = np.transpose(each)
        value, margin = float(values.mean()), float(np.linalg.norm(highs - lows)) / 2 / len(each)
        return Estimate(value, max(value - margin, 0.0), min(value + margin, 1.0))

    @property
    def average_precision(self) -> float | None:
        histograms = self.ranks[:1] if self.binary else self.ranks
        each = [p for p in map(estimates.average_precision, histograms) if p is not None]
        return share(sum(each), len(each))

    @property
    def chance_precision(self) -> float | None:
        """The average precision of scores drawn at random."""
        totals = (self.ranks[:1] if self.binary else self.ranks).sum(axis=2).tolist()
        each = [hits / (misses + hits) for misses, hits in totals if hits > 0]
        return share(sum(each), len(each))

    @property
    def incumbent(self) -> Incumbent | None:
        if not (difference := self._saving("incumbent", _WEIGHT)):
            return None
        weight, _, their_loss = self["incumbent_sums"].tolist()
        ours, theirs = self._auc(scoring.OURS_BESIDE_INCUMBENT), self._auc(scoring.INCUMBENT)
        # The class with the fewer events makes most of an AUC's error.
        scarcer = "positive" if 2 * self["positives"] < self.events else "negative"
        correlation = estimates.correlation(self[f"{scarcer}_rank_products"])
        return Incumbent(
            events=int(self["incumbent_events"]),
            log_loss=their_loss / weight,
            our_log_loss=float(self["loss_beside_incumbent"]) / weight,
            difference=difference,
            gain=self._saving("incumbent", _THEIR_LOSS),
            auc=theirs,
            our_auc=ours,
            auc_difference=ours and theirs and estimates.auc_difference(ours, theirs, correlation),
        )

    @property
    def calibration(self) -> list[Bin]:
        """Neighbouring bins are joined until each has, or expects, ten events of either outcome.

        Scores that are far apart stay apart, as a near-perfect model never has that many.
        """
        table = np.column_stack([self[f"bin_{name}"] for name in _BIN_SUMS])
        groups: list[list[int]] = [[]]
        for place in np.flatnonzero(table[:, 0] > 0).tolist():
            if _holds_enough(table[groups[-1]]) and _is_far(table[groups[-1]], table[[place]]):
                groups.append([])
            groups[-1].append(place)
            if _says_enough(*table[groups[-1]].sum(axis=0).tolist()):
                groups.append([])
        rest = table[groups[-1]]
        if len(groups) > 1 and not (_holds_enough(rest) and _is_far(table[groups[-2]], rest)):
            groups[-2:] = [groups[-2] + groups[-1]]
        edges, total, bins = [*scoring.EDGES.tolist(), 1.0], float(table[:, 0].sum()), []
        for group in filter(None, groups):
            weight, predicted, hits, *squares = table[group].sum(axis=0).tolist()
            low, high = edges[group[0]], edges[group[-1] + 1]
            observed = estimates.rate(hits, weight, *squares)
            bins.append(Bin(low, high, weight / total, predicted / weight, observed))
        return bins

    @property
    def thresholds(self) -> list[Threshold]:
        """The round ones that flag enough events to judge by, but not all. Highest first."""
        flagged, caught, *squares = (
            self[f"bin_{name}"][::-1].cumsum()[::-1] for name in _BIN_SUMS if name != "predicted"
        )
        is_telling = (flagged**2 > _LEAST_PER_BIN * sum(squares)) & (flagged < flagged[0])
        return [
            Threshold(
                float(scoring.EDGES[place]),
                float(flagged[place] / flagged[0]),
                float(caught[place] / flagged[place]),
                float(caught[place] / caught[0]),
            )
            for place in reversed(_THRESHOLDS)
            if self.binary and caught[0] > 0 and is_telling[place]
        ]

    def to_state(self) -> State:
        """What is zero is left out."""
        sums = {name: self[name].tolist() for name in scoring.SUMS.names or () if self[name].any()}
        places = np.flatnonzero(self.ranks).astype(np.int32)
        ranks = {"count": len(self.ranks), "places": places, "weights": self.ranks.ravel()[places]}
        return {"binary": self.binary, "sums": sums, "ranks": ranks}

    @classmethod
    def from_state(cls, state: State) -> Self:
        sums, saved = np.zeros(1, scoring.SUMS), state["ranks"]
        for name, value in state["sums"].items():
            sums[name] = value
        ranks = np.zeros((saved["count"], 2, scoring.RANKS))
        ranks.put(saved["places"], saved["weights"])
        return cls(state["binary"], sums.view(np.float64), ranks)

    def _saving(self, rival: str, per: int) -> Estimate | None:
        return estimates.ratio(self[f"{rival}_sums"], self[f"{rival}_products"], _SAVED_LOSS, per)

    def _binary_mean(self, name: str) -> float | None:
        return share(self[name].sum(), self["tenth_weight"].sum()) if self.binary else None

    def _auc(self, histogram: int) -> Estimate | None:
        squares = [self["bin_negative_squares"].sum(), self["bin_positive_squares"].sum()]
        hits, weight = self["bin_observed"].sum(), self["bin_weight"].sum()
        # Among many classes the bins say whether the likeliest was right, so they are pooled.
        pairs = zip(squares, (weight - hits, hits), strict=True)
        typical = [
            share(*pair) for pair in (pairs if self.binary else [(sum(squares), weight)] * 2)
        ]
        return estimates.auc(self.ranks[histogram], np.array([w or 1.0 for w in typical]))


def _holds_enough(bins: Floats) -> bool:
    weight, _, _, *squares = bins.sum(axis=0).tolist()
    return weight**2 > _LEAST_PER_BIN * sum(squares)


def _is_far(lower: Floats, higher: Floats) -> bool:
    """By the odds of their mean scores."""
    low, high = (float(bins[:, 1].sum() / bins[:, 0].sum()) for bins in (lower, higher))
    return high * (1 - low) > _FAR_ODDS * low * (1 - high)


def _says_enough(weight: float, predicted: float, hits: float, *squares: float) -> bool:
    """Whether it has, or should have, enough events of each outcome."""
    events = weight**2 / sum(squares)
    rarer = max(min(part, weight - part) for part in (predicted, hits))
    return events * rarer / weight >= _LEAST_PER_BIN
