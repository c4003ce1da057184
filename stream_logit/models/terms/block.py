"""The block's posterior as plain matrices, in which terms can be added and dropped."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from stream_logit.arrays import Floats, Integers
from stream_logit.models import weights
from stream_logit.models.kernels.state import COLUMN, Bayes
from stream_logit.models.terms import schedule
from stream_logit.models.terms.definitions import Term, as_factors
from stream_logit.native import symmetric

_SHAPE_PARAMETERS = 3.0


def set_misfit(state: Bayes, terms: int) -> None:
    """A term's knots and factors are parameters too, and only the window has informed them.

    The penalty stands for the refinements that it keeps out.
    """
    search, each = state.window.search, _SHAPE_PARAMETERS + schedule.penalty(state)
    search["misfit"] = each * terms / max(search["information"][0], 1.0)


@dataclass(frozen=True)
class Block:
    """Its columns are the intercept and inputs, and then the terms."""

    inputs: Integers
    terms: list[Term]
    prior: Floats
    mean: Floats
    covariance: Floats
    usual_heights: dict[Term, float] = field(default_factory=dict)
    """Of the terms that are new."""

    @classmethod
    def of(cls, state: Bayes) -> Self:
        inputs, held = weights.block_inputs(state), weights.columns_of_terms(state.core)
        columns = np.array([*inputs, *held.values()], np.int32)
        return cls(
            inputs,
            [*held],
            weights.priors(state, columns),
            weights.means(state, columns).T,
            weights.covariances(state, columns[None])[:, 0],
        )

    def extended(
        self, terms: list[Term], F: Floats, prior: Floats, mean: Floats, covariance: Floats
    ) -> Self:
        """With more terms, whose heights in the window are the rows of F."""
        usual = dict(zip(terms, F.sum(axis=1) / max(F.shape[1], 1), strict=True))
        return type(self)(self.inputs, self.terms + terms, prior, mean, covariance, usual)

    def without(self, term: Term) -> Self:
        """Condition on its weight being zero."""
        t = self.terms.index(term)
        j, V = len(self.inputs) + t, self.covariance
        rest = np.delete(np.arange(len(self.prior)), j)
        slopes = V[:, rest, j] / V[:, j, j, None]
        return type(self)(
            self.inputs,
            self.terms[:t] + self.terms[t + 1 :],
            self.prior[rest],
            self.mean[:, rest] - slopes * self.mean[:, j, None],
            V[:, rest[:, None], rest] - slopes[:, :, None] * V[:, None, j, rest],
            self.usual_heights,
        )

    def store(self, state: Bayes) -> None:
        """A term that stays keeps its column."""
        core, outputs = state.core, len(self.mean)
        before = weights.columns_of_terms(core)
        kept = {before[term] for term in self.terms if term in before}
        free = [j for j in range(1, len(core.terms.factors) + 1) if j not in kept]
        core.columns[free], core.mean[:, free] = np.zeros(1, COLUMN), 0.0
        core.terms.factors[np.array(free, int) - 1] = 0
        core.columns["slot"][free] = -1

        spare = iter(free)
        columns = np.array([before.get(term) or next(spare) for term in self.terms], np.int32)
        core.terms.factors[columns - 1] = as_factors(self.terms)
        core.terms.term_header["used"] = columns.max(initial=0)
        core.columns["prior"][columns] = self.prior[len(self.inputs) :]
        for term, j in zip(self.terms, columns, strict=True):
            if term not in before:
                core.columns["count"][j] = self.usual_heights[term] * core.totals["learned"][0]

        members = np.append(self.inputs, columns)
        slots, size = core.columns["slot"][members], len(members)
        moved = self.mean - core.mean[:outputs, members]
        waypoints = state.waypoints[:, :outputs, slots] * (slots >= 0) + moved
        trend = state.trend[:outputs, slots] * (slots >= 0)
        state.waypoints[:], state.trend[:], state.covariance[:] = 0.0, 0.0, 0.0
        state.waypoints[:, :outputs, :size], state.trend[:outputs, :size] = waypoints, trend
        state.covariance[:outputs, : symmetric.cell_count(size)] = symmetric.from_squares(
            self.covariance
        )
        core.mean[:outputs, members], core.columns["slot"][members] = self.mean, range(size)
        state.members[:size], state.belief["members"] = members, size
        state.window.search["changed"] = core.totals["learned"]
        set_misfit(state, len(self.terms))
        state.belief["block_size"] += len(self.terms) - len(before)
