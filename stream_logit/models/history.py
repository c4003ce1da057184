"""`fit`: a learner's state from a whole batch, as if it had streamed to that batch's optimum."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from stream_logit.compiling import in_python
from stream_logit.models import tiling
from stream_logit.models.batches import concatenate
from stream_logit.models.kernels import calls, links, units
from stream_logit.models.kernels.state import Bayes, Core, Floats
from stream_logit.models.learner import Learner
from stream_logit.models.objective import Objective, minimize
from stream_logit.models.scores import Rows
from stream_logit.models.tables import Batch

if TYPE_CHECKING:
    from stream_logit.models.bayesian import BayesianLearner
    from stream_logit.models.sgd import SGDLearner

_WILD_GAP = 10.0
_ROUNDS = 4


class _History:
    """A batch in a blank learner's standard units, which it sets from the whole batch."""

    def __init__(self, learner: Learner[Any], X: Batch, y: Any, w: Any) -> None:
        learner._prepare(X, y, w, strict=True)  # A missing value is flagged once its name is known.
        chunks, targets, weights, _ = learner._prepare(X, y, w, strict=True)
        counted = targets >= 0
        if not counted.any():
            raise ValueError("fit needs at least one labelled event with a weight above zero")
        self.targets, self.weights = targets[counted], weights[counted]
        self.core, self.width = learner._state.core, len(learner.vocabulary)
        self.outputs = learner._outputs if learner._softmax else None

        rows = concatenate(chunks)
        known = rows._replace(columns=np.maximum(rows.columns, 0))
        _set_units(self.core, self._matrix(known)[counted].tocsc())
        self.z = self._matrix(learner._standardize(rows))[counted]
        self.z.eliminate_zeros()
        self.core.columns["count"][: self.width] = np.bincount(self.z.indices, minlength=self.width)
        self.core.totals[["learned", "outputs"]] = len(self.targets), learner._outputs

    def optimize(self, penalty: Floats, solver: str, moderation: Floats | None = None) -> Objective:
        objective = Objective(self.z, self.targets, self.weights, self.outputs, penalty, moderation)
        self.theta = minimize(objective, solver)
        self.core.mean[: self.theta.shape[1], : self.width] = self.theta.T
        return objective

    def _matrix(self, rows: Rows) -> sparse.csr_array:
        shape = len(rows.starts) - 1, self.width
        return sparse.csr_array((rows.values, rows.columns, rows.starts), shape)


def fit_bayesian(learner: "BayesianLearner", X: Batch, y: Any, w: Any) -> None:
    history, state = _History(learner, X, y, w), learner._state
    names, counts = learner.vocabulary.names(), state.core.columns["count"].tolist()
    by_count = sorted(
        range(1, history.width), key=lambda j: (-counts[j], len(str(names[j])), repr(names[j]))
    )
    members = [0] * learner.fit_intercept + sorted(by_count[: learner.block_size])
    size = state.belief["members"] = len(members)
    state.members[:size], state.core.columns["slot"][members] = members, range(size)
    columns = state.core.columns[: history.width]
    columns["prior"] = state.groups["prior"][columns["group"]]

    moderation = np.ones((len(history.targets), 1))
    for turn in range(_ROUNDS):
        if turn and not learner._raw:
            calls.tune_priors(state, 3)
        moderation = _variational_step(history, state, members, moderation)
    state.waypoints[:, : learner._outputs, :size] = history.theta[members].T


def _variational_step(
    history: _History, state: Bayes, members: list[int], moderation: Floats
) -> Floats:
    """Solve the R-VGA equations for all events at once, given each one's k. Return the new k."""
    prior = state.core.columns["prior"][: history.width]
    objective = history.optimize(1 / prior / history.weights.sum(), "newton", moderation)
    p = objective.probabilities(history.theta)
    curvatures = history.weights[:, None] * moderation * p * (1 - p)

    squares = history.z.power(2)
    doubt = 1 / (1 + prior * (squares.T @ curvatures).T)
    state.doubt[: len(doubt), : history.width] = doubt
    doubt[:, members] = 0.0
    variances = squares @ (doubt * prior).T
    block, size = objective.z[:, members], len(members)
    for k, curvature in enumerate(curvatures.T):
        evidence = block.T @ (block * curvature[:, None])
        evidence = evidence.toarray() if sparse.issparse(evidence) else evidence
        covariance = _invert(evidence + np.diag(1 / prior[members]))
        state.covariance[k, : tiling.cell_count(size)] = tiling.cut(covariance)
        variances[:, k] += (block * (block @ covariance)).sum(axis=1)

    # A softmax's logit that matters is the gap between its two likeliest classes.
    contenders = np.take_along_axis(variances, np.argsort(p, axis=1)[:, -2:], axis=1)
    return in_python(links.moderation)(contenders.sum(axis=1, keepdims=True))


def fit_sgd(learner: "SGDLearner", X: Batch, y: Any, w: Any, solver: str) -> None:
    history = _History(learner, X, y, w)
    z, state = history.z, learner._state
    penalty = np.append(0.0, np.full(history.width - 1, learner.l2))
    objective = history.optimize(penalty, solver)

    # The schedule goes on from where this many events would have left it.
    errors = history.weights[:, None] * (objective.probabilities(history.theta) - objective.labels)
    state.squares[: errors.shape[1], : history.width] = (z.power(2).T @ errors**2).T
    state.descent["steps"] = len(errors) // learner.batch_size


def _invert(precision: Floats) -> Floats:
    """Positive definite whatever rounding has done to the weakest directions."""
    scale = 1 / np.sqrt(np.diag(precision))
    values, vectors = np.linalg.eigh(precision * scale * scale[:, None])
    root = scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-13))
    return root @ root.T


def _set_units(core: Core, raw: sparse.csc_array) -> None:
    size = raw.shape[0]
    for j in np.flatnonzero(core.columns["window"]):
        values = raw.data[raw.indptr[j] : raw.indptr[j + 1]]
        observed = size - np.isnan(values).sum()
        values = np.sort(values[~np.isnan(values) & (values != 0)])
        if not len(values):
            continue
        values = values.clip(-units.LARGEST_VALUE, units.LARGEST_VALUE)
        may_centre = bool(core.totals["intercept"][0]) and 2 * len(values) > observed
        if may_centre:
            values = np.sort(np.append(values, np.zeros(observed - len(values))))
        origin, unit, limit, moves = _units_of(values, may_centre)
        core.columns[["origin", "per_unit", "limit"]][j] = origin, 1 / unit, limit
        window = core.columns["window"][j]
        core.windows[["start", "length"]][window] = size, max(moves, units.FIRST_WINDOW)

    centred = np.flatnonzero(core.columns["origin"])
    core.centred[: len(centred)], core.totals["centred"] = centred, len(centred)


def _units_of(values: Floats, may_centre: bool) -> tuple[float, float, float, int]:
    """Origin, unit, limit and count of moves. The limit takes in all but the wild values."""
    origin = values[len(values) // 2] if may_centre else 0.0
    distances = np.sort(np.abs(values[values != origin] - origin))
    if not len(distances):
        return origin, max(abs(origin), units.SMALLEST_UNIT), units.LIMIT, 0

    # Values are wild from the first wide gap that lies well beyond the typical distance.
    far = units.LIMIT * distances[(len(distances) - 1) // 2]
    gaps = np.flatnonzero(distances[1:] > _WILD_GAP * np.maximum(distances[:-1], far))
    tame = values[np.abs(values - origin) <= distances[gaps[0] if len(gaps) else -1]]
    if may_centre and 3 * (tame == origin).sum() < len(tame):
        origin += (tame - origin).mean()
    moves = tame[tame != origin] - origin
    unit = max(np.sqrt(np.mean(moves**2)), units.SMALLEST_UNIT)
    return origin, unit, max(units.LIMIT, 1.001 * np.abs(moves).max() / unit), len(moves)
