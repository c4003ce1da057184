"""`fit`: a blank learner's state from a whole batch, as if it had streamed to its optimum."""

import numpy as np
from scipy import sparse, special

from stream_logit.arrays import Floats, Integers
from stream_logit.features.batches import concatenate
from stream_logit.features.design import design_matrix
from stream_logit.features.names import Name
from stream_logit.features.rows import INTERCEPT
from stream_logit.models.fit import calls
from stream_logit.models.fit.first_pass import FirstPass
from stream_logit.models.fit.objective import Objective, minimize
from stream_logit.models.fit.units import fit_units
from stream_logit.models.kernels import window
from stream_logit.models.kernels.sampling import HEAVIEST
from stream_logit.models.kernels.state import Bayes, Core, Sgd
from stream_logit.models.labelling import LabelledRows
from stream_logit.models.terms import schedule
from stream_logit.models.terms.block import set_misfit
from stream_logit.models.terms.definitions import Term, as_factors
from stream_logit.models.terms.exchange import add_events
from stream_logit.models.weights import block_inputs, free_columns
from stream_logit.native import symmetric
from stream_logit.native.pins import by_address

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
        self.outputs, size = self.classes or 1, core.totals["columns"][0]
        self.columns = np.setdiff1d(np.arange(size), free_columns(core))
        self.width = len(self.columns)

        rows, shape = concatenate(batch.chunks), (len(counted), size)
        raw = sparse.csr_array((rows.values, np.maximum(rows.inputs, 0), rows.starts), shape)
        fit_units(core.scaler, raw[counted].tocsc())
        self.z = sparse.csr_array(design_matrix(core.scaler, core.terms, rows)[::-1], shape)[
            counted
        ]
        self.z = self.z[:, self.columns] if self.width < size else self.z
        self.z.eliminate_zeros()
        core.columns["count"][self.columns] = np.bincount(self.z.indices, minlength=self.width)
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


def fit_bayesian(
    state: Bayes, batch: LabelledRows, names: list[Name], found: FirstPass | None
) -> None:
    """Solve the R-VGA equations for all events at once, under the priors of a first pass.

    Each round offsets the logits, so that their plain probabilities are the posterior's means.
    """
    core, is_raw = state.core, state.core.scaler.header["raw"][0]
    if found and found.terms:
        _set_terms(core, found.terms)
    history = _History(core, batch)
    members, priors = _fill_block(state, history.columns, names), core.columns["prior"]
    priors[history.columns] = state.groups["prior"][core.columns["group"][history.columns]]
    if found:
        _set_priors(state, history.columns, found)
    sums = state.classes[: history.classes or 2]
    sums["events"] = np.bincount(history.targets, minlength=len(sums))
    if not is_raw:
        sums["log_weights"] = np.bincount(history.targets, np.log(history.weights), len(sums))
        state.belief["is_weighted"] = (history.weights != 1).any()
        typical = np.exp(sums["log_weights"] / np.maximum(sums["events"], 1))
        relative = np.minimum(history.weights / typical[history.targets], HEAVIEST)
        for name, power in [("weights", 1), ("squares", 2)]:
            sums[name] = np.bincount(history.targets, relative**power, len(sums))

    theta = np.zeros((history.width, history.outputs))
    means, variances = np.zeros((2, len(history.targets), history.outputs))
    weights, p, _ = _expect(state, history, means, variances)
    for turn in range(_MOST_ROUNDS):
        offsets = (np.log(p) if history.classes else special.logit(p)) - means
        objective = history.objective(1 / priors[history.columns] / weights.sum(), weights, offsets)
        theta = minimize(objective, "newton", theta)
        means, before = objective.z @ theta, means
        core.mean[: history.outputs, history.columns] = theta.T

        weights, p, slopes = _expect(state, history, means, variances)
        curvatures = weights[:, None] * slopes
        variances = _set_covariance(state, history, objective, members, curvatures)
        weights, p, _ = _expect(state, history, means, variances)
        if turn and np.sqrt(np.mean((means - before) ** 2)) < _SETTLED:
            break
    state.waypoints[:, : history.outputs, : len(members)] = theta[members].T
    _set_own_terms(state, history, curvatures)
    state.belief["reviewed"] = len(history.targets)
    if found and len(core.terms.factors):
        window.watch_only(core, block_inputs(state))
        add_events(state, found.events, found.event_inputs, found.event_outputs)
        schedule.start(state)
        state.window.search["information"] = found.information
        set_misfit(state, len(found.terms))


def _set_priors(state: Bayes, columns: Integers, found: FirstPass) -> None:
    for number, group in found.groups.items():
        state.groups[number] = group
    met = columns[found.priors[columns] > 0]
    state.core.columns["prior"][met] = found.priors[met]


def _set_terms(core: Core, terms: list[Term]) -> None:
    core.terms.factors[: len(terms)], core.terms.term_header["used"] = as_factors(terms), len(terms)
    window.watch_only(core, np.unique(core.terms.factors["input"]))


def _fill_block(state: Bayes, columns: Integers, names: list[Name]) -> list[int]:
    """With terms, their factors and the commonest inputs. Return their places in `columns`."""
    terms, has_intercept = state.core.terms, state.belief["members"][0]
    counts, held = (
        state.core.columns["count"].tolist(),
        set(terms.factors["input"].ravel().tolist()),
    )
    ranked = sorted(
        range(1 + len(terms.factors), len(names)),
        key=lambda j: (j not in held, -counts[j], len(str(names[j])), repr(names[j])),
    )
    inputs = sorted(ranked[: state.belief["block_size"][0] - has_intercept])
    members = [*[INTERCEPT] * has_intercept, *inputs, *range(1, 1 + terms.term_header["used"][0])]
    state.belief["block_size"] += terms.term_header["used"]
    size = state.belief["members"] = len(members)
    state.members[:size], state.core.columns["slot"][members] = members, range(size)
    return np.searchsorted(columns, members).tolist()


def _expect(
    state: Bayes, history: _History, means: Floats, variances: Floats
) -> tuple[Floats, Floats, Floats]:
    weights, means = history.weights.copy(), means.copy()
    calls.offset(by_address(state), history.targets, weights, means, variances)
    return weights, *calls.expectations(means, variances, bool(history.classes))


def _set_covariance(
    state: Bayes, history: _History, objective: Objective, members: list[int], curvatures: Floats
) -> Floats:
    """Return the variance of each event's logits."""
    prior, squares = state.core.columns["prior"][history.columns], history.z.power(2)
    ratios = 1 / (1 + prior * (squares.T @ curvatures).T)
    state.variance_ratio[: history.outputs, history.columns] = ratios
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


def _set_own_terms(state: Bayes, history: _History, h: Floats) -> None:
    """Choose them so that, outside the block, a review finds each weight's prior borne out."""
    columns = state.core.columns
    is_outside = columns["slot"][history.columns] < 0
    outside, z = history.columns[is_outside], history.z[:, is_outside].T
    prior, H = columns["prior"][outside], z.power(2) @ h
    G = state.core.mean[: history.outputs, outside].T * (H + 1 / prior[:, None])
    own = columns["own_information"][outside] = (z.power(4) @ (h * h)).sum(axis=1)
    columns["own_score"][outside] = (G * G - H).sum(axis=1) - prior * ((H * H).sum(axis=1) - own)


def _invert(precision: Floats) -> Floats:
    """Positive definite whatever rounding has done to the weakest directions."""
    scale = 1 / np.sqrt(np.diag(precision))
    values, vectors = np.linalg.eigh(precision * scale * scale[:, None])
    root = scale[:, None] * vectors / np.sqrt(np.maximum(values, 1e-13))
    return root @ root.T
