"""The penalised log loss of a batch, and three ways to its minimum."""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, cg

from stream_logit.arrays import Floats
from stream_logit.models.labels import Targets

_FLAT_GRADIENT = 1e-9
_MINI_BATCH = 16
_SEPARABLE_GUARD = 1e-6
"""The precision of a prior on φ: too wide to move an optimum, but it gives separable data one."""


class Objective:
    """The weighted mean of the log loss, plus Σ penalty·θ²/2. θ has a column for each output.

    Solvers work on φ, the weights of centred and scaled columns, where the problem is well shaped.
    """

    def __init__(
        self,
        z: sparse.csr_array,
        targets: Targets | Floats,
        weights: Floats,
        outputs: int | None,
        penalty: Floats,
        offsets: Floats,
    ) -> None:
        """`outputs` is the number of classes of a softmax, or None for one logit.

        `targets` are classes, or probabilities by output. `offsets` are added to the logits.
        """
        self._offsets = offsets
        self.softmax, self.penalty = outputs is not None, penalty[:, None]
        self.share = (weights / weights.sum())[:, None]
        classes = np.arange(outputs) if outputs else [1]
        self.labels = targets if targets.ndim == 2 else 1.0 * (targets[:, None] == classes)
        self.shape = (z.shape[1], self.labels.shape[1])
        self.z = z.toarray() if 4 * z.nnz > np.prod(z.shape, dtype=float) else z

        mean = z.T @ self.share
        self._centre = mean * mean[0]  # Column 0 is the intercept: all ones, or else all zeros.
        self._centre[0] = 0.0
        if isinstance(self.z, np.ndarray):
            variance = ((self.z - self._centre.T) ** 2).T @ self.share
        else:
            variance = np.maximum(z.power(2).T @ self.share - self._centre**2, 0.0)
        self._scale = 1 / np.sqrt(variance / 4 + self.penalty + (variance + self.penalty == 0))
        self._guard = _SEPARABLE_GUARD / len(targets)

    def theta(self, phi: Floats) -> Floats:
        theta = phi * self._scale
        theta[0] -= (self._centre * theta).sum(axis=0)
        return theta

    def phi(self, theta: Floats) -> Floats:
        centred = theta.copy()
        centred[0] += (self._centre * theta).sum(axis=0)
        return centred / self._scale

    def probabilities(self, theta: Floats, rows: slice | np.ndarray = slice(None)) -> Floats:
        logits = self._offsets[rows] + self._rows(rows) @ theta
        return special.softmax(logits, axis=1) if self.softmax else special.expit(logits)

    def value(self, phi: Floats) -> float:
        theta = self.theta(phi)
        logits = self._offsets + self.z @ theta
        if self.softmax:
            losses = -self.labels * special.log_softmax(logits, axis=1)
        else:
            losses = np.logaddexp(0.0, -abs(logits)) + ((logits > 0) - self.labels) * logits
        penalties = self.penalty * theta**2 + self._guard * phi**2
        return float((self.share * losses).sum() + penalties.sum() / 2)

    def gradient(self, phi: Floats, rows: slice | np.ndarray = slice(None)) -> Floats:
        """The gradient, or its estimate from some of the rows."""
        theta = self.theta(phi)
        errors = self.share[rows] * (self.probabilities(theta, rows) - self.labels[rows])
        errors *= len(self.share) / len(errors)
        return self._to_phi(self._rows(rows).T @ errors + self.penalty * theta) + self._guard * phi

    def hessian(self, phi: Floats) -> LinearOperator:
        p = self.probabilities(self.theta(phi))

        def times(flat: Floats) -> Floats:
            direction = self.theta(flat.reshape(self.shape))
            change = p * (self.z @ direction)
            change -= p * change.sum(axis=1, keepdims=True)
            curved = self._to_phi(self.z.T @ (self.share * change) + self.penalty * direction)
            return curved.ravel() + self._guard * flat

        return LinearOperator((phi.size, phi.size), times, dtype=np.float64)

    def _rows(self, rows: slice | np.ndarray) -> Floats:
        return self.z if isinstance(rows, slice) else self.z[rows]

    def _to_phi(self, gradient: Floats) -> Floats:
        return (gradient - self._centre * gradient[0]) * self._scale


Proposal = Callable[[Floats, Floats], Floats]
"""The next step, given φ and the gradient there."""


def minimize(objective: Objective, solver: str, start: Floats | None = None) -> Floats:
    """θ at the minimum, from `start` or zero. Each step is halved until it lowers the value."""
    make_proposal, most_steps = _SOLVERS[solver]
    propose, phi = make_proposal(objective), np.zeros(objective.shape)
    phi = phi if start is None else objective.phi(start)
    value = objective.value(phi)
    for _ in range(most_steps):
        gradient = objective.gradient(phi)
        if np.abs(gradient).max() < _FLAT_GRADIENT:
            break
        step = propose(phi, gradient)
        for _ in range(60):
            if (lower := objective.value(phi + step)) < value:
                break
            step /= 2
        else:
            break  # Rounding hides any further gain.
        phi, value = phi + step, lower
    return objective.theta(phi)


def _newton(objective: Objective) -> Proposal:
    def propose(phi: Floats, gradient: Floats) -> Floats:
        tolerance = min(0.1, np.linalg.norm(gradient) ** 0.5)
        step, _ = cg(objective.hessian(phi), -gradient.ravel(), rtol=tolerance, maxiter=500)
        return step.reshape(phi.shape)

    return propose


def _gradient_descent(objective: Objective) -> Proposal:
    """Each rate is the inverse of the curvature along the last step (Barzilai and Borwein)."""
    last_phi = last_gradient = np.zeros(objective.shape)

    def propose(phi: Floats, gradient: Floats) -> Floats:
        nonlocal last_phi, last_gradient
        turn = gradient - last_gradient
        curvature = np.vdot(phi - last_phi, turn)
        last_phi, last_gradient = phi, gradient
        return -gradient * (curvature / np.vdot(turn, turn) if curvature > 0 else 1.0)

    return propose


def _stochastic_descent(objective: Objective) -> Proposal:
    """An epoch of mini-batches, with their noise cancelled against its start (SVRG)."""
    generator, size, rate = np.random.default_rng(0), len(objective.share), 0.25

    def propose(phi: Floats, gradient: Floats) -> Floats:
        nonlocal rate
        step, order = np.zeros_like(phi), generator.permutation(size)
        for rows in np.array_split(order, np.clip(size // _MINI_BATCH, 1, 64)):
            drift = objective.gradient(phi + step, rows) - objective.gradient(phi, rows)
            step -= rate * (gradient + drift)
        is_better = objective.value(phi + step) < objective.value(phi)
        rate *= 1.2 if is_better else 0.5
        return step if is_better else -rate * gradient

    return propose


_SOLVERS = {
    "newton": (_newton, 200),
    "gd": (_gradient_descent, 5_000),
    "sgd": (_stochastic_descent, 500),
}
