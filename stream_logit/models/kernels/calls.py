"""The kernels that Python calls. Each is compiled for a learner's family when it is first used."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from stream_logit.compiling import OPTIONS, batch_kernel, kernel, subroutine
from stream_logit.models.kernels import bayes, gaussian, priors, rules, sgd
from stream_logit.models.kernels.entries import NEEDS_WEIGHTS
from stream_logit.models.kernels.lexicon import Lexicon
from stream_logit.models.kernels.memory import Pinned, pin, pinned
from stream_logit.models.kernels.objects import Object
from stream_logit.models.kernels.reading import Reader, read_event
from stream_logit.models.kernels.state import (
    FIRST_FIELD,
    NUMBERS,
    Bayes,
    Core,
    Event,
    Floats,
    Indices,
    Sgd,
)
from stream_logit.models.kernels.units import FIRST_WINDOW, SMALLEST_UNIT, gather
from stream_logit.models.scores import Rows

ALREADY_READ = 0
"""In place of an event: the last one, whose new names have got their columns."""


class Parts(NamedTuple):
    """All that a single event needs of a learner."""

    state: Bayes | Sgd
    groups: int  # that it has room for
    reader: Pinned[Reader]
    lexicon: Pinned[Lexicon]


def _step(state: Bayes | Sgd, *arguments: Any) -> None:
    """`bayes.step` or `sgd.step`, chosen while compiling."""


@overload(_step, jit_options={**OPTIONS, "forceinline": True})
def _choose_step(state: Any, *arguments: Any) -> Any:
    family_step = bayes.step if state.instance_class is Bayes else sgd.step

    def step(state: Any, *arguments: Any) -> None:
        family_step(state, *arguments)

    return step


@kernel
def pin_arrays(address: Pinned[Any], arrays: Any) -> None:
    pin(address, arrays)


@kernel
def step_one(
    learner_at: Pinned[Parts], x: Object, target: int, weight: float, out: Floats
) -> float:
    """Read an event and step through it. Return its first probability, or else the problem."""
    state, groups, reader_at, lexicon_at = pinned(learner_at)
    reader, lexicon = pinned(reader_at), pinned(lexicon_at)
    size = reader.entries.progress[0].size
    if x != ALREADY_READ:
        size = read_event(reader, lexicon, x, target >= 0, reader.columns, reader.values)
    if size < 0:
        return size
    if not _admit(state.core, groups, lexicon):
        return NEEDS_WEIGHTS
    _step(state, reader.columns[:size], reader.values[:size], target, weight, out)
    return out[0] if len(out) and target != bayes.LOGITS else 0.0


@batch_kernel
def step_many(
    state: Bayes | Sgd, rows: Rows, targets: np.ndarray, weights: Floats, out: Floats
) -> None:
    for i in range(len(targets)):
        start, stop = rows.starts[i], rows.starts[i + 1]
        columns, values = rows.columns[start:stop], rows.values[start:stop]
        _step(state, columns, values, np.int64(targets[i]), weights[i], out[i])


@kernel
def admit(lexicon_at: Pinned[Lexicon], core: Core, groups: int) -> bool:
    return _admit(core, groups, pinned(lexicon_at))


@subroutine
def _admit(core: Core, groups: int, lexicon: Lexicon) -> bool:
    """Set up the columns that are new in the lexicon, and tell whether the arrays had room."""
    size = lexicon.features.census[0].size
    window = 0 if core.totals[0].raw else lexicon.tally[0].numbers
    has_room = size <= len(core.columns) and window < len(core.windows)
    if not has_room or FIRST_FIELD + lexicon.fields.census[0].size > groups:
        return False
    for j in range(size - 1, 0, -1):
        column = core.columns[j]
        if column.group:
            break
        column.group = lexicon.groups[j]
        if window and column.group == NUMBERS:
            # Until a number has a unit, any value but zero stands for ±1.
            column.per_unit, column.limit, column.window = 1 / SMALLEST_UNIT, 1.0, window
            core.windows[window].length = FIRST_WINDOW
            window -= 1
    return True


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
    bands: Indices,
    spare: Floats,
    u: Floats,
) -> None:
    """The learners' update under the original routine's stopping rule, from `past` = logdet V."""
    for i in range(len(rows)):
        z = rows[i]
        m, c = gaussian.inner(z, mean), gaussian.project(covariance, z, u, bands)
        g, h = rules.jaakkola(m, c, labels[i], 1.0, past)
        for a in range(len(z)):
            mean[a] += g * u[a]
        gaussian.keep_definite(covariance, z, c / (1 + h * c))
        gaussian.downdate(covariance, u, h / (1 + h * c), spare)
        past += rules.evidence_gain(m, c, labels[i] - 0.5, h)
        curvatures[i] = h
