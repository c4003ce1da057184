"""The kernels that Python calls. Each is compiled for a learner's family when it is first used."""

from typing import Any

import numpy as np
from numba.extending import overload

from stream_logit.compiling import OPTIONS, batch_kernel, kernel
from stream_logit.models.kernels import bayes, gaussian, priors, rules, sgd
from stream_logit.models.kernels.memory import pin, pinned, view
from stream_logit.models.kernels.state import (
    NUMBERS,
    Bayes,
    Core,
    Event,
    Floats,
    Records,
    Sgd,
)
from stream_logit.models.kernels.units import FIRST_WINDOW, SMALLEST_UNIT, gather
from stream_logit.models.scores import Rows


def _step(state: Bayes | Sgd, *arguments: Any) -> None:
    """`bayes.step` or `sgd.step`, chosen while compiling."""


@overload(_step, jit_options={**OPTIONS, "forceinline": True})
def _choose_step(state: Any, *arguments: Any) -> Any:
    family_step = bayes.step if state.instance_class is Bayes else sgd.step

    def step(state: Any, *arguments: Any) -> None:
        family_step(state, *arguments)

    return step


@kernel
def pin_state(buffer: np.ndarray, state: Bayes | Sgd) -> None:
    pin(buffer, state)


@kernel
def step_one(
    buffer: np.ndarray,
    layout: Any,
    columns: bytes,
    values: bytes,
    target: int,
    weight: float,
    out: Floats,
) -> float:
    """Step through one packed row, and return its first probability."""
    state = pinned(buffer, layout)
    _step(state, view(columns, np.int32), view(values, np.float64), target, weight, out)
    return out[0] if len(out) else 0.0


@batch_kernel
def step_many(
    state: Bayes | Sgd, rows: Rows, targets: np.ndarray, weights: Floats, out: Floats
) -> None:
    for i in range(len(targets)):
        start, stop = rows.starts[i], rows.starts[i + 1]
        columns, values = rows.columns[start:stop], rows.values[start:stop]
        _step(state, columns, values, np.int64(targets[i]), weights[i], out[i])


@kernel
def add_columns(columns: Records, windows: Records, first: int, groups: bytes, window: int) -> None:
    """Set up new columns. Numbers get the windows from `window` on, unless that is 0."""
    for i, group in enumerate(view(groups, np.int32)):
        column = columns[first + i]
        column.group = group
        if window and group == NUMBERS:
            # Until a number has a unit, any value but zero stands for ±1.
            column.per_unit, column.limit, column.window = 1 / SMALLEST_UNIT, 1.0, window
            windows[window].length = FIRST_WINDOW
            window += 1


@kernel
def standardize_many(core: Core, event: Event, rows: Rows, out: Rows) -> None:
    """The rows as the learner sees them: with the intercept, and z in place of raw values."""
    for i in range(len(rows.starts) - 1):
        start, stop = rows.starts[i], rows.starts[i + 1]
        count = gather(core, event, rows.columns[start:stop], rows.values[start:stop])
        for entry in range(count):
            out.columns[out.starts[i] + entry] = event.columns[entry]
            out.values[out.starts[i] + entry] = event.z[entry]
        out.starts[i + 1] = out.starts[i] + count


@kernel
def decayed_weights(state: Sgd, columns: np.ndarray, out: Floats) -> None:
    for i in range(len(columns)):
        for k in range(out.shape[1]):
            out[i, k] = sgd.decayed(state, k, columns[i])


@kernel
def variances(state: Bayes, columns: np.ndarray, out: Floats) -> None:
    for i in range(len(columns)):
        for k in range(out.shape[1]):
            out[i, k] = priors.variance(state, k, columns[i])


@kernel
def tune_priors(state: Bayes, rounds: int) -> None:
    for _ in range(rounds):
        priors.tune(state)


@batch_kernel
def drugowitsch(
    rows: Floats,
    labels: np.ndarray,
    past: float,
    mean: Floats,
    covariance: Floats,
    curvatures: Floats,
    spare: Floats,
    u: Floats,
) -> None:
    """The learners' update under the original routine's stopping rule, from `past` = logdet V."""
    for i in range(len(rows)):
        z = rows[i]
        m, c = gaussian.inner(z, mean), gaussian.project(covariance, z, u)
        g, h = rules.jaakkola(m, c, labels[i], 1.0, past)
        for a in range(len(z)):
            mean[a] += g * u[a]
        gaussian.keep_definite(covariance, z, c / (1 + h * c))
        gaussian.downdate(covariance, u, h / (1 + h * c), spare)
        past += rules.evidence_gain(m, c, labels[i] - 0.5, h)
        curvatures[i] = h
