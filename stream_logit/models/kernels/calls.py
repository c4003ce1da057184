"""The kernels that Python calls. Each is compiled for a learner's family when it is first used."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from numba.np.arrayobj import populate_array

from stream_logit.compiling import OPTIONS, batch_kernel, kernel
from stream_logit.models.kernels import bayes, gaussian, priors, rules, sgd
from stream_logit.models.kernels.state import Bayes, Core, Event, Floats, Indices, Sgd
from stream_logit.models.kernels.units import gather
from stream_logit.models.scores import Rows


def _step(state: Bayes | Sgd, *arguments: Any) -> None:
    """`bayes.step` or `sgd.step`, chosen while compiling."""


@overload(_step, jit_options={**OPTIONS, "forceinline": True})
def _choose_step(state: Any, *arguments: Any) -> Any:
    family_step = bayes.step if state.instance_class is Bayes else sgd.step

    def step(state: Any, *arguments: Any) -> None:
        family_step(state, *arguments)

    return step


@intrinsic
def _view(_: Any, packed: Any, scalar: Any) -> Any:
    """`np.frombuffer`, which Numba offers only to kernels that count references."""
    array_type = types.Array(scalar.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(packed)(context, builder, arguments[0])
        array = context.make_array(array_type)(context, builder)
        width = context.get_constant(types.intp, scalar.dtype.bitwidth // 8)
        data = builder.bitcast(source.data, array.data.type)
        populate_array(array, data, [builder.udiv(source.nitems, width)], [width], width, None)
        return array._getvalue()

    return array_type(packed, scalar), build


@kernel
def step_one(
    state: Bayes | Sgd, columns: bytes, values: bytes, target: int, weight: float, out: Floats
) -> float:
    """Step through one packed row, and return its first probability."""
    _step(state, _view(columns, np.int32), _view(values, np.float64), target, weight, out)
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
        priors.estimate(state)
        priors.apply_proposals(state)


@batch_kernel
def drugowitsch(
    rows: Floats,
    labels: np.ndarray,
    logdet: float,
    mean: Floats,
    covariance: Floats,
    curvatures: Floats,
    slots: Indices,
    u: Floats,
) -> float:
    """The learners' update under the original routine's stopping rule. Returns logdet V."""
    past = logdet
    for i in range(len(rows)):
        z, m = rows[i], 0.0
        for a in range(len(z)):
            m += z[a] * mean[a]
        c = gaussian.project(covariance, slots, z, u)
        g, h = rules.jaakkola(m, c, labels[i], 1.0, past)
        for a in range(len(z)):
            mean[a] += g * u[a]
        gaussian.keep_definite(covariance, slots, z, c / (1 + h * c))
        gaussian.downdate(covariance, len(z), u, h / (1 + h * c))
        past += rules.evidence_gain(m, c, labels[i] - 0.5, h)
        logdet -= np.log1p(h * c)
        curvatures[i] = h
    return logdet
