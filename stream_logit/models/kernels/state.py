"""The arrays that kernels read and write. Their fields are part of the saved format."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.uint32]
Columns = NDArray[np.int32]
Records = NDArray[Any]
Record = Any
"""One element of such an array. In a kernel its fields are attributes."""

INTERCEPT = 0
UNSEEN_NUMBER = -1
"""A name that is new has minus its group for a column."""

TOTALS = np.dtype(
    [
        ("learned", "i8"),  # events
        ("outputs", "i8"),  # logits: one if binary, otherwise one for each class so far
        ("centred", "i8"),  # columns with an origin other than zero
        ("clock", "f8"),  # all forgetting or L2 decay so far; columns catch up when they are used
        ("softmax", "i8"),
        ("intercept", "i8"),
        ("raw", "i8"),  # whether values are taken as they are
    ]
)

# A column enters the model as z = (value − origin) · per_unit, held within ±limit.
COLUMN = np.dtype(
    [
        ("origin", "f8"),
        ("per_unit", "f8"),
        ("limit", "f8"),
        ("clock", "f8"),  # as of its last update
        ("count", "i8"),  # events with z other than zero
        ("born", "i8"),  # the first of them
        ("prior", "f8"),  # variance of its weight, or 0 until it is met and takes its group's
        ("group", "i8"),
        ("slot", "i4"),  # its place in the full-covariance block, or -1
        ("window", "i4"),  # its place among the windows, or 0 if its units are fixed
    ]
)

# What a numeric column has shown since its origin and unit were last reviewed.
WINDOW = np.dtype(
    [
        ("start", "i8"),  # events before the window, and those in it where the value was missing
        ("length", "i8"),  # moves that end it
        ("anchored", "i8"),  # the origin stays until windows are this long again
        ("moves", "i8"),  # values other than the origin
        ("zeros", "i8"),  # moves to zero
        ("strays", "i8"),  # latest moves in a row that were past the limit
        ("nearest_stray", "f8"),
        ("first", "f8"),
        ("offsets", "f8"),  # sum of value − first, which is exact for a constant
        ("squares", "f8"),  # sum of z²
    ]
)

BELIEF = np.dtype(
    [
        ("members", "i8"),  # columns in the block
        ("block_size", "i8"),
        ("jaakkola", "i8"),
        ("next_tuning", "f8"),  # of the priors, in events
        ("strength", "f8"),  # the most that the logit has varied, as `temper` measures it
        ("block_clock", "f8"),
        ("rate", "f8"),  # of forgetting, per event
        ("adaptive", "i8"),
        ("unrest", "f8"),  # the evidence that sets an adaptive rate
        ("pull", "f8"),  # sum of the gradients along the trend, in this period
        ("pull_squares", "f8"),
        ("pull_variance", "f8"),
    ]
)

# Columns that share a prior: the intercept, the numbers, and then the categories of each field.
GROUP = np.dtype(
    [
        ("prior", "f8"),  # variance of a weight on z
        ("squares", "f8"),
        ("settled", "f8"),
    ]
)
NUMBERS, FIRST_FIELD = 1, 2

DESCENT = np.dtype(
    [
        ("schedule", "i8"),
        ("learning_rate", "f8"),
        ("l2", "f8"),
        ("batch_size", "i8"),
        ("steps", "i8"),
        ("batched", "i8"),  # events since the last step
        ("touched", "i8"),  # columns in those events
    ]
)
CONSTANT, INVERSE_SQRT, ADAGRAD = range(3)


class Core(NamedTuple):
    """What every learner has."""

    totals: Records
    columns: Records
    windows: Records
    centred: Indices  # ascending
    mean: Floats  # (outputs, columns)


class Event(NamedTuple):
    """Room for the event in hand. Nothing here outlives it."""

    columns: Indices
    values: Floats
    z: Floats
    logits: Floats  # (outputs,)
    variances: Floats  # (outputs,)
    probabilities: Floats  # (outputs,)
    gradients: Floats  # (outputs,)
    shrinks: Floats  # (outputs,) the factor of u uᵀ that leaves the covariance
    slots: Indices  # of the event's columns that are in the block
    bands: Indices  # for `gaussian.project`
    block_z: Floats  # (block,) z by slot
    spare: Floats  # (block,)
    u: Floats  # (outputs, block) covariance · z


class Bayes(NamedTuple):
    core: Core
    event: Event
    belief: Records
    groups: Records
    members: Indices  # the column in each slot
    covariance: Floats  # (outputs, cells) in the tiles of `gaussian`; saved as squares
    doubt: Floats  # (outputs, columns) variance as a share of the prior's, outside the block
    waypoints: Floats  # (2, outputs, block) the block's mean at the ends of the last periods
    trend: Floats  # (outputs, block)


class Sgd(NamedTuple):
    core: Core
    event: Event
    descent: Records
    squares: Floats  # (outputs, columns) AdaGrad's sums
    pending: Floats  # (outputs, columns) the mini-batch's gradient so far
    touched: Indices
    is_touched: NDArray[np.bool_]
