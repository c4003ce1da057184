"""How far the model has moved from an earlier self."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.models.learner import Learner
from stream_logit.models.options import check_choice
from stream_logit.models.posterior import Posterior
from stream_logit.models.scores import WeightTable
from stream_logit.monitoring.divergence import kl_divergence
from stream_logit.persistence.archive import State

ReferenceMode = Literal["rolling", "pinned"]

_FIRST_REFERENCE = {"rolling": 100, "pinned": 1000}
_SHORTEST_PERIOD, _LONGEST_PERIOD = 2000, 500_000


@dataclass(frozen=True)
class _Reference:
    learned: int
    weights: Floats
    posteriors: list[Posterior]


class PosteriorDrift:
    """Compares the model with a reference. A figure is None until there is one.

    A rolling reference is between one and two periods old. The period is a tenth of the model's
    age, so that a posterior that merely shrinks stays at a steady, small divergence.
    """

    def __init__(self, model: Learner, mode: ReferenceMode) -> None:
        check_choice("reference", mode, list(_FIRST_REFERENCE))
        self._model = model
        self.mode = mode
        self._references: list[_Reference] = []  # The one in use, then its successor.
        self._due: int | None = 0 if model.n_learned else _FIRST_REFERENCE[mode]
        self.roll()

    def roll(self) -> None:
        """Take the next reference, if it is due."""
        changed_at = getattr(self._model, "terms_changed_at", 0)
        if self.mode == "rolling" and self._references and self._references[0].learned < changed_at:
            self._references, self._due = [], 0  # Under other terms, the weights mean other things.
        if self._due is None or (learned := self._model.n_learned) < self._due:
            return
        weights = self._model.column_means()
        self._references = [*self._references[-1:], _Reference(learned, weights, self._now())]
        # Waiting an event for each weight keeps the cost of these copies flat per event.
        period = max(min(learned // 10, _LONGEST_PERIOD), _SHORTEST_PERIOD, len(weights))
        self._due = learned + period if self.mode == "rolling" else None

    def pin(self) -> None:
        """Compare with the model as it is now, from here on."""
        self.mode, self._references, self._due = "pinned", [], 0
        self.roll()

    def switch(self, mode: ReferenceMode) -> None:
        """Go on in another mode, from the model as it is now."""
        if mode != self.mode:
            self.mode, self._references, self._due = mode, [], 0

    @property
    def reference_age(self) -> int | None:
        return self._model.n_learned - self._references[0].learned if self._references else None

    def kl(self) -> float | None:
        """KL(now ‖ reference) in nats, summed over the classes that both have."""
        before = self._references[0].posteriors if self._references else []
        terms = list(map(kl_divergence, self._now(), before, strict=False))
        return sum(terms) if terms and math.isfinite(sum(terms)) else None

    def uncertainty(self) -> float | None:
        """The root of the summed variances of the weights, per typical change of their features."""
        traces = [np.trace(posterior.standard_covariance) for posterior in self._now()]
        return math.sqrt(sum(traces)) if traces else None

    @property
    def reference_weights(self) -> Floats | None:
        """By column. They are never changed, so any thread may read them."""
        return self._references[0].weights if self._references else None

    def movement(self, table: WeightTable) -> Floats | None:
        return moved(table, self.reference_weights)

    def to_state(self) -> State:
        references = [dataclasses.asdict(reference) for reference in self._references]
        return {"mode": self.mode, "due": self._due, "references": references}

    def restore(self, state: State) -> None:
        self.mode, self._due = state["mode"], state["due"]
        self._references = [
            _Reference(r["learned"], r["weights"], [Posterior(**p) for p in r["posteriors"]])
            for r in state["references"]
        ]

    def _now(self) -> list[Posterior]:
        return getattr(self._model, "posteriors", [])


def moved(table: WeightTable, before: Floats | None) -> Floats | None:
    """The change in `table.mean`. A weight that was not there before has moved from zero."""
    if before is None:
        return None
    change, known = table.mean.copy(), table.columns < len(before)
    change[known, : before.shape[1]] -= before[table.columns[known]]
    return change
