"""`fit`: a blank learner's state from a whole batch, as if it had streamed to its optimum."""

import numpy as np
from scipy import sparse, special

from stream_logit.arrays import Floats
from stream_logit.features.batches import concatenate
from stream_logit.features.design import design_matrix
from stream_logit.features.names import Name
from stream_logit.models.fit import calls
from stream_logit.models.fit.objective import Objective, minimize
from stream_logit.models.fit.units import fit_units
from stream_logit.models.kernels.state import Bayes, Core, Sgd
from stream_logit.models.labelling import LabelledRows
from stream_logit.native import symmetric

_MOST_ROUNDS = 12
_SETTLED = 0.01  # In logits.


class _History:
    """A batch as a design matrix, in standard units that it sets from the whole batch."""

    def __init__(self, core: Core, batch: LabelledRows) -> None:
        counted = batch.targets >= 0
        if not counted.any():
            raise ValueError("fit needs at least one labelled event with a weight above zero")
        self.targets, self.weights = batch.targets[counted], batch.weights[counted]
        self.classes = None if batch.classes is None else len(batch.classes)
        self.width, self.outputs = core.totals["columns"][0], self.classes or 1

        rows, shape = concatenate(batch.chunks), (len(counted), self.width)
        raw = sparse.csr_array((rows.values, np.maximum(rows.inputs, 0), rows.starts), shape)
        fit_units(core.scaler, raw[counted].tocsc())
        self.z = sparse.csr_array(design_matrix(core.scaler, rows)[::-1], shape)[counted]
        self.z.eliminate_zeros()
        core.columns["count"][: self.width] = np.bincount(self.z.indices, minlength=self.width)
        core.totals[["learned", "outputs"]] = len(self.targets), self.outputs

    def objective(self, penalty: Floats, weights: Floats, offsets: Floats) -> Objective:
        return Objective(self.z, self.targets, weights, self.classes, penalty, offsets)


def fit_sgd(state: Sgd, batch: LabelledRows, solver: str) -> None:
    history, descent = _History(state.core, batch), state.descent[0]
    penalty = np.append(0.0, np.full(history.width - 1, descent["l2"]))
    offsets = np.full((len(history.targets), 1), -state.core.totals["log_negative_rate"][0])
    objective = history.objective(penalty, history.weights, offsets)
    theta = minimize(objective, solver)
    state.core.mean[: history.outputs, : history.width] = theta.T

    # The schedule goes on from where this many events would have left it.
    errors = history.weights[:, None] * (objective.probabilities(theta) - objective.labels)
    state.squares[: history.outputs, : history.width] = (history.z.power(2).T @ errors**2).T
    descent["steps"] = len(errors) // descent["batch_size"]


def fit_bayesian(state: Bayes, batch: LabelledRows, names: list[Name]) -> None:
    """Solve the R-VGA equations for all events at once, in rounds that also refit the priors.

    Each round offsets the logits, so that their plain probabilities are the posterior's means.
    """
    history, is_raw = _History(state.core, batch), state.core.scaler.header["raw"][0]
    members = _fill_block(state, names)
    columns = state.core.columns[: history.width]
    columns["prior"] = state.groups["prior"][columns["group"]]
    sums = state.classes[: history.classes or 2]
    sums["events"] = np.bincount(history.targets, minlength=len(sums))
    if not is_raw:
        sums["log_weights"] = np.bincount(history.targets, np.log(history.weights), len(sums))
        state.belief["is_weighted"] = (history.weights != 1).any()

    theta = np.zeros((history.width, history.outputs))
    means, variances = np.zeros((2, len(history.targets), history.outputs))
    weights, p, _ = _expect(state, history, means, variances)
    for turn in range(_MOST_ROUNDS):
        if turn and not is_raw:
            calls.refit_priors(state)
        offsets = (np.log(p) if history.classes else special.logit(p)) - means
        objective = history.objective(1 / columns["prior"] / weights.sum(), weights, offsets)
        theta = minimize(objective, "newton", theta)
        means, before = objective.z @ theta, means
        state.core.mean[: history.outputs, : history.width] = theta.T

        weights, p, slopes = _expect(state, history, means, variances)
        curvatures = weights[:, None] * slopes
        variances = _set_covariance(state, history, objective, members, curvatures)
        _set_own_terms(state, history, weights[:, None] * (objective.labels - p), curvatures)
        weights, p, _ = _expect(state, history, means, variances)
        if turn > 1 and np.sqrt(np.mean((means - before) ** 2)) < _SETTLED:
            break
    state.waypoints[:, : history.outputs, : len(members)] = theta[members].T
    state.belief["reviewed"] = len(history.targets)


def _fill_block(state: Bayes, names: list[Name]) -> list[int]:
    counts, has_intercept = state.core.columns["count"].tolist(), state.belief["members"][0]
    by_count = sorted(
        range(1, len(names)), key=lambda j: (-counts[j], len(str(names[j])), repr(names[j]))
    )
    members = [0] * has_intercept + sorted(
        by_count[: state.belief["block_size"][0] - has_intercept]
    )
    size = state.belief["members"] = len(members)
    state.members[:size], state.core.columns["slot"][members] = members, range(size)
    return members


def _expect(
    state: Bayes, history: _History, means: Floats, variances: Floats
) -> tuple[Floats, Floats, Floats]:
    weights, p, slopes = history.weights.copy(), means.copy(), variances.copy()
    calls.expect(state, history.targets, weights, p, slopes)
    return weights, p / p.sum(axis=1, keepdims=True) if history.classes else p, slopes


def _set_covariance(
    state: Bayes, history: _History, objective: Objective, members: list[int], curvatures: Floats
) -> Floats:
    """Return the variance of each event's logits."""
    prior, squares = state.core.columns["prior"][: history.width], history.z.power(2)
    ratios = 1 / (1 + prior * (squares.T @ curvatures).T)
    state.variance_ratio[: history.outputs, : history.width] = ratios
    ratios[:, members] = 0.0
    variances, block = squares @ (ratios * prior).T, objective.z[:, members]
    for k, curvature in enumerate(curvatures.T):
        evidence = block.T @ (block * curvature[:, None])
        evidence = evidence.toarray() if sparse.issparse(evidence) else evidence
        covariance = _invert(evidence + np.diag(1 / prior[members]))
        state.covariance[k, : symmetric.cell_count(len(members))] = symmetric.from_squares(
            covariance
        )
        variances[:, k] += (block * (block @ covariance)).sum(axis=1)
    return variances


def _set_own_terms(state: Bayes, history: _History, g: Floats, h: Floats) -> None:
    """For each weight θ outside the block, sum (gz + hz²θ)² − hz² and (hz²)² over the events."""
    columns = state.core.columns[: history.width]
    outside = np.flatnonzero(columns["slot"] < 0)
    z, theta = history.z[:, outside].T, state.core.mean[: history.outputs, outside].T
    information = z.power(4) @ (h * h)
    score = z.power(2) @ (g * g - h) + 2 * theta * (z.power(3) @ (g * h)) + theta**2 * information
    columns["own_score"][outside] = score.sum(axis=1)
    columns["own_information"][outside] = information.sum(axis=1)


def _invert(precision: Floats) -> Floats:
    """Positive definite whatever rounding has done to the weakest directions."""
    scale = 1 / np.sqrt(np.diag(precision))
    values, vectors = np.linalg.eigh(precision * scale * scale[:, None])
    root = scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-13))
    return root @ root.T
