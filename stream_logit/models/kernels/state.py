"""The arrays that kernels read and write. Their fields are saved by name."""

from typing import NamedTuple

import numpy as np

from stream_logit.arrays import Floats, Indices, Mask, Records
from stream_logit.features.design import DesignRow
from stream_logit.features.terms import Terms
from stream_logit.features.units import Scaler

# In place of an event's target: only score it, by its probabilities or by its logits.
UNLABELLED, LOGITS = -1, -2

TOTALS = np.dtype(
    [
        ("learned", "i8"),  # events
        ("columns", "i8"),  # that are set up, with the intercept's
        ("outputs", "i8"),  # logits: one if binary, otherwise one for each class so far
        ("clock", "f8"),  # all forgetting or L2 decay so far; columns catch up when they are used
        ("softmax", "i8"),
        ("log_negative_rate", "f8"),
        ("next_search", "i8"),  # for terms, in events, or 0 for none
    ]
)

COLUMN = np.dtype(
    [
        ("count", "i8"),  # events with z other than zero
        ("slot", "i4"),  # its place in the full-covariance block, or -1
        ("group", "i4"),
        ("prior", "f8"),  # variance of its weight, or 0 until it is met and takes its group's
        ("clock", "f8"),  # as of its last update
        ("born", "i8"),  # the first event that had it
        ("forgotten", "f8"),  # precision that its mean rests on, and its variance has lost
        # What single events outside the block added to its G² − H and H², as `priors` has them.
        ("own_score", "f8"),
        ("own_information", "f8"),
    ]
)

BELIEF = np.dtype(
    [
        ("members", "i8"),  # columns in the block
        ("block_size", "i8"),  # with the intercept and the terms
        ("jaakkola", "i8"),
        ("is_weighted", "i8"),  # whether any sample weight has been other than 1
        ("reviewed", "f8"),  # events at the last review of the priors
        ("next_review", "f8"),
        ("log_growth", "f8"),  # over all reviews, as `tempering` has answered it
        ("block_clock", "f8"),
        ("rate", "f8"),  # of forgetting, per event
        ("adaptive", "i8"),
        ("drift_score", "f8"),  # sets an adaptive rate
        ("trend_gradient", "f8"),  # sum of the gradients along the trend, in this period
        ("trend_squares", "f8"),
        ("trend_variance", "f8"),
    ]
)

# Columns that share a prior: the numbers, or the categories of a field. Group 0 has the rest.
GROUP = np.dtype(
    [
        ("prior", "f8"),  # variance of a weight on z
        ("guess", "f8"),  # the centre of the hyperprior on that
        ("dispersion", "f8"),  # of the sample weights, if the group allows for that, or else 1
        # Sums over its columns, which a review makes anew.
        ("values", "f8"),
        ("repeats", "f8"),
        ("in_block", "f8"),
        ("score", "f8"),
        ("information", "f8"),
    ]
)

CLASS = np.dtype(
    [
        ("events", "f8"),
        ("log_weights", "f8"),
        # Sums of w and w², once the class's typical weight is divided out.
        ("weights", "f8"),
        ("squares", "f8"),
    ]
)

SEARCH = np.dtype(
    [
        ("kept", "i8"),  # events that have entered the window
        ("rate", "f8"),  # the share of events that are considered for it
        ("searched", "i8"),  # events at the last search
        ("kept_before", "i8"),  # as of then
        ("kept_before_drift", "i8"),  # as of when the weights last began to move fast
        ("failures", "i8"),  # searches in a row that found nothing
        ("searches", "i8"),
        ("information", "f8"),  # the sum of the window's curvatures, as of then
        ("misfit", "f8"),  # the variance of a logit that the shapes of the terms leave open
        ("changed", "i8"),  # events at the last change of terms
    ]
)
WINDOW_ROW = np.dtype(
    [
        ("target", "i4"),
        ("expected", "i4"),  # the class that was thinned
        ("log_kept", "f8"),  # of the share of it that was kept, which the offsets make up for
        ("weight", "f8"),
        ("stands_for", "f8"),  # the weight over the chance of being kept, or 0 if that is unknown
    ]
)

DESCENT = np.dtype(
    [
        ("schedule", "i8"),
        ("learning_rate", "f8"),
        ("slows_when_wide", "i8"),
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
    scaler: Scaler
    terms: Terms
    columns: Records
    mean: Floats  # (outputs, columns)


class Logits(NamedTuple):
    """One event's figures for each output."""

    means: Floats
    variances: Floats
    rest_means: Floats  # of the log-sum-exp of the other classes' logits
    rest_variances: Floats
    probabilities: Floats
    gradients: Floats
    shrinks: Floats  # the factor of u uᵀ that leaves the covariance


class Block(NamedTuple):
    """Vectors by slot, padded for `symmetric`."""

    z: Floats
    u: Floats  # (outputs, slots) covariance · z
    spare: Floats
    slots: Indices  # of the event's columns that are in the block
    bands: Indices


class Scratch(NamedTuple):
    """Room for the event in hand. Nothing here outlives it."""

    row: DesignRow
    logits: Logits
    block: Block


class Window(NamedTuple):
    """A ring of events."""

    search: Records
    window_rows: Records
    window_values: Floats  # (rows, places) of the watched inputs, raw
    window_offsets: Floats  # (rows, outputs) all of each logit that the block does not give


class Bayes(NamedTuple):
    core: Core
    scratch: Scratch
    belief: Records
    groups: Records
    classes: Records
    members: Indices  # the column in each slot
    covariance: Floats  # (outputs, cells) of the block, as `symmetric` keeps it; saved as squares
    variance_ratio: Floats  # (outputs, columns) variance over the prior's, outside the block
    waypoints: Floats  # (2, outputs, slots) the block's mean at the ends of the last periods
    trend: Floats  # (outputs, slots)
    window: Window


class Sgd(NamedTuple):
    core: Core
    scratch: Scratch
    descent: Records
    squares: Floats  # (outputs, columns) AdaGrad's sums
    pending: Floats  # (outputs, columns) the mini-batch's gradient so far
    touched: Indices
    is_touched: Mask
    class_weights: Floats  # of the events so far
