"""What a learner has learned since it was a copy of another.

Dividing a posterior by the one that it started from leaves the evidence of the events between
them: a quadratic log-likelihood. Evidence adds, so what the learners share is counted once.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from stream_logit.arrays import Floats, Integers, Records, times
from stream_logit.features.units import UNIT
from stream_logit.models import weights
from stream_logit.models.bayesian import BayesianLearner
from stream_logit.models.kernels.state import CLASS, WINDOW_ROW, Bayes
from stream_logit.models.merge import alignment
from stream_logit.models.merge.alignment import EvidenceSchema
from stream_logit.models.terms.definitions import Ramp
from stream_logit.models.terms.exchange import Events, latest_events
from stream_logit.persistence.archive import State
from stream_logit.persistence.migrations import migrated, versioned
from stream_logit.persistence.records import by_name

_MOST_GAIN = 0.5  # Twice the nats that evidence may offer for each of its events.


class Quadratic(NamedTuple):
    """gradient·(θ − point) − |rows (θ − point)|²/2, with outputs on the first axis.

    The next axis counts independent pieces: one for the block, or one for each weight outside it.
    """

    point: Floats
    gradient: Floats
    rows: Floats


@dataclass(frozen=True)
class Evidence:
    schema: EvidenceSchema
    block: Quadratic
    outside: Quadratic
    own_score: Floats
    own_information: Floats
    class_sums: Records
    sample: Events
    """The events that entered the window, with the values of the block's inputs."""

    def to_state(self) -> State:
        parts = {name: getattr(self, name)._asdict() for name in ("block", "outside", "sample")}
        terms = [[[*ramp] for ramp in term] for term in self.schema.terms]
        parts["schema"] = vars(self.schema) | {"terms": terms}
        return versioned("evidence", vars(self) | parts)

    @classmethod
    def from_state(cls, state: State) -> Self:
        state = migrated("evidence", state)
        units = by_name(state["schema"]["units"], UNIT)
        terms = [tuple(Ramp(*ramp) for ramp in term) for term in state["schema"]["terms"]]
        rows = by_name(state["sample"]["rows"], WINDOW_ROW)
        parts: State = {
            "schema": EvidenceSchema(**state["schema"] | {"units": units, "terms": terms}),
            "sample": Events(**state["sample"] | {"rows": rows}),
            "block": Quadratic(**state["block"]),
            "outside": Quadratic(**state["outside"]),
            "class_sums": by_name(state["class_sums"], CLASS),
        }
        return cls(**state | parts)


def events_per_exchange(learned: int, workers: int) -> int:
    """How many events a worker may learn before it shares them.

    Evidence is taken around the worker's own mean, which is far from the answer while the
    posterior is wide. So the others' unshared events stay within a quarter of all so far.
    """
    return max(learned // max(4 * (workers - 1), 1), 1)


def evidence_since(base: BayesianLearner, part: BayesianLearner) -> Evidence:
    """What `part` has learned since it was a copy of `base`. No other thread may use the part."""
    base = base.copy()
    schema, columns = alignment.describe(base, part)
    base_columns = alignment.align_base(base, part, schema, columns)
    after, before = part._state, base._state
    beliefs = (_beliefs(schema, *side) for side in [(after, columns), (before, base_columns)])
    block, outside = (_divide(now, then, schema.events) for now, then in zip(*beliefs, strict=True))
    own_score, own_information = (
        after.core.columns[name][columns] - before.core.columns[name][base_columns]
        for name in ("own_score", "own_information")
    )
    sums = after.classes[: len(schema.classes)].copy()
    for name in CLASS.names or ():
        sums[name] -= before.classes[name][: len(sums)]
    kept = after.window.search["kept"][0] - before.window.search["kept"][0]
    sample = latest_events(after, columns[: schema.block_size], kept)
    return Evidence(schema, block, outside, own_score, own_information, sums, sample)


def follower[Model: BayesianLearner](shared: Model) -> Model:
    """A copy for a worker to learn on. It leaves the search for terms to the shared model."""
    part = shared.copy()
    part._state.core.totals["next_search"] = 0
    return part


def _beliefs(
    schema: EvidenceSchema, state: Bayes, columns: Integers
) -> list[tuple[Floats, Floats]]:
    block, outside = (columns[piece] for piece in schema.pieces())
    block = np.append(block, alignment.term_columns(state, schema, columns))[None]
    return [belief(state, block), belief(state, outside)]


def belief(state: Bayes, pieces: Integers) -> tuple[Floats, Floats]:
    """Means and covariances, for each output, of each row of columns."""
    covariance = weights.covariances(state, pieces)
    return weights.means(state, pieces.ravel()).T.reshape(covariance.shape[:-1]), covariance


def _divide(after: tuple[Floats, Floats], before: tuple[Floats, Floats], events: int) -> Quadratic:
    """Work in coordinates where the earlier belief is N(0, I), and drop any loss of certainty."""
    # The added hair lets the Cholesky factor exist where rounding has worn V thin.
    root = np.linalg.cholesky(before[1] * (1 + 1e-13 * np.eye(before[1].shape[-1])))
    whiten = np.linalg.inv(root)
    values, vectors = np.linalg.eigh(whiten @ after[1] @ whiten.mT)
    gains = np.maximum(1 / np.maximum(values, 1e-15) - 1, 0.0)
    rows = np.sqrt(gains)[..., None] * vectors.mT @ whiten
    step = times(whiten, after[0] - before[0])
    gradient = times(whiten.mT, step)

    # Where a model is confidently wrong the loss is nearly straight, and a quadratic through it
    # offers more than the events have to give. Many such would add up to a wild overshoot.
    offered = (times(vectors.mT, step) ** 2 / (gains + 1e-9)).sum(axis=-1)[..., None, None]
    most = _MOST_GAIN * (events + 4)
    bend = np.sqrt(1 / most - 1 / np.maximum(offered, most)) * gradient[..., None, :]
    return Quadratic(after[0], gradient, np.concatenate([rows, bend], axis=-2))
