"""A weighted sample of the events that a learner has seen: its window, or else a simulation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from stream_logit.arrays import Floats, Integers, Mask
from stream_logit.features.lexicon import NUMBERS
from stream_logit.features.rows import INTERCEPT
from stream_logit.models import weights
from stream_logit.models.fit.calls import expectations
from stream_logit.models.kernels import window
from stream_logit.models.kernels.state import Bayes, Sgd
from stream_logit.models.terms.block import Block
from stream_logit.models.terms.linearisation import inverse
from stream_logit.models.terms.sample import Sample

_FEWEST_EVENTS = 200
_SIMULATED = 16_384
_SIMULATED_SURPRISES = 20
"""A simulation says no more than a sample with so many events of a rare class would."""
_FEWEST_VALUES = 30
_DECISIVE = 2.0  # As a weight in standard units.


class Spread(NamedTuple):
    """What some weights add to each logit, over the events."""

    mean: Floats
    variance: Floats
    uncertainty: Floats
    """The mean variance that the posterior adds."""

    @classmethod
    def of(cls, state: Bayes | Sgd, columns: Integers) -> Spread:
        """As if they were independent."""
        share, means = _frequencies(state, columns), weights.means(state, columns)
        level = np.where(weights.units_of(state.core, columns)["origin"], 0.0, share)
        variances = weights.variances(state, columns) if isinstance(state, Bayes) else 0 * means
        return cls(level @ means, (share - level**2) @ means**2, share @ variances)


class Population(NamedTuple):
    """With a row for each event."""

    is_softmax: bool
    z: Floats
    offsets: Floats
    """What the weights outside the block add to each logit."""
    weights: Floats
    worth: float
    """How many events the sample says as much as."""
    rows: NDArray[np.int64] | None = None
    """In the window. A simulation has none, and no labels."""
    labels: Floats | None = None

    def logits(self, mean: Floats) -> Floats:
        return self.z @ mean.T + self.offsets

    def variances(self, covariance: Floats) -> Floats:
        return np.column_stack([((self.z @ V) * self.z).sum(axis=1).clip(0) for V in covariance])

    def probabilities(self, logits: Floats, variances: Floats | float = 0.0) -> Floats:
        return expectations(logits, variances, self.is_softmax)[0]


def population(state: Bayes | Sgd, block: Block, outside: Spread) -> Population:
    if isinstance(state, Bayes):
        rows = window.latest(state, window.ROWS)
        rows = rows[state.window.window_rows["stands_for"][rows] > 0]
        if len(rows) >= min(_FEWEST_EVENTS, max(state.core.totals["learned"][0], 1)):
            return _from_window(state, block, rows)
    return _simulated(state, block, outside)


def class_shares(state: Bayes | Sgd) -> Floats | None:
    """Of the whole stream, by output. None if the learner has not counted."""
    totals = state.core.totals[0]
    if isinstance(state, Bayes):
        seen = state.classes
        sums = seen["events"] * np.exp(seen["log_weights"] / np.maximum(seen["events"], 1))
    else:
        sums = state.class_weights.copy()
    sums = sums[: totals["outputs"] if totals["softmax"] else 2]
    sums[:1] *= np.exp(-totals["log_negative_rate"])
    return (sums / sums.sum())[-totals["outputs"] :] if len(sums) and sums.all() else None


def _from_window(state: Bayes, block: Block, rows: NDArray[np.int64]) -> Population:
    core, ring = state.core, state.window
    kept, offsets = ring.window_rows[rows], ring.window_offsets[rows, : len(block.mean)]
    if is_softmax := bool(core.totals["softmax"][0]):
        offsets[np.arange(len(rows)), kept["expected"]] -= kept["log_kept"]
    else:
        offsets[:, 0] -= kept["log_kept"] * (2 * kept["expected"] - 1)
    values = ring.window_values[rows].T.copy()
    values[0] = 0.0
    # Events of a rare class say the most, so it is their weights that set the sample's worth.
    w, targets = kept["stands_for"], kept["target"]
    surprise = (1 - (np.bincount(targets, w) / w.sum())[targets]) ** 2 + 1e-9
    worth = w.sum() * (w @ surprise) / (w**2 @ surprise)
    z = _design(state, block, values, core.terms.watched_places)
    classes = np.arange(len(block.mean)) if is_softmax else [1]
    labels = 1.0 * (targets[:, None] == classes)
    return Population(is_softmax, z, offsets, w / w.sum(), float(worth), rows, labels)


def _simulated(state: Bayes | Sgd, block: Block, outside: Spread) -> Population:
    core, generator = state.core, np.random.default_rng(0)
    is_number = core.columns["group"][block.inputs] == NUMBERS
    values = np.empty((len(block.inputs), _SIMULATED))
    values[is_number] = _numbers(state, block, is_number, generator)
    values[~is_number] = _categories(state, block.inputs[~is_number], generator)
    places = np.zeros(len(core.columns), np.uint32)
    places[block.inputs] = np.arange(len(block.inputs))
    noise = generator.normal(size=(_SIMULATED, len(outside.mean)))
    shares = class_shares(state)
    rarity = 0.25 if shares is None else (shares * (1 - shares)).sum()
    return Population(
        bool(core.totals["softmax"][0]),
        _design(state, block, values, places),
        outside.mean + np.sqrt(outside.variance) * noise,
        np.full(_SIMULATED, 1 / _SIMULATED),
        min(_SIMULATED_SURPRISES / max(rarity, 1e-9), core.totals["learned"][0] + 1),
    )


def _categories(state: Bayes | Sgd, inputs: Integers, generator: np.random.Generator) -> Floats:
    """At their frequencies. Those of one field exclude each other, as far as that allows."""
    groups, shares = state.core.columns["group"][inputs], _frequencies(state, inputs)
    present = np.empty((len(inputs), _SIMULATED))
    for group in np.unique(groups):
        own = shares[groups == group, None]
        draws = generator.permutation(_SIMULATED) / _SIMULATED
        present[groups == group] = (draws - own.cumsum(axis=0)) % 1 >= 1 - own
    return present


def _numbers(
    state: Bayes | Sgd, block: Block, is_number: Mask, generator: np.random.Generator
) -> Floats:
    """With their latest means and deviations, and the correlations that the evidence shows."""
    at, inputs = np.flatnonzero(is_number), block.inputs[is_number]
    mean, covariance = _moments(state, block)
    mean, covariance = mean[at], covariance[np.ix_(at, at)]
    deviation = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    is_raw, units = state.core.scaler.header["raw"][0], weights.units_of(state.core, inputs)
    # The evidence is of the events in doubt, which a decisive input makes unlike the others.
    effects = abs(block.mean[:, at]).max(axis=0, initial=0) * (deviation if is_raw else 1.0)
    trust = 1 / (1 + (effects / _DECISIVE) ** 8) / deviation
    correlation = (covariance * trust * trust[:, None]).clip(-1, 1)
    np.fill_diagonal(correlation, 1.0)
    spectrum, vectors = np.linalg.eigh(correlation)
    latent = vectors * np.sqrt(spectrum.clip(0)) @ generator.normal(size=(len(at), _SIMULATED))
    if is_raw:
        return mean[:, None] + deviation[:, None] * latent

    count = np.maximum(units["n_off_origin"], 1)
    is_measured = count >= _FEWEST_VALUES
    level = (units["first"] + units["offsets"] / count - units["origin"]) * units["per_unit"]
    level = np.where(is_measured, level, units["origin"] == 0)[:, None]
    variance = np.where(is_measured, units["squares"] / count, 1.0)[:, None] - level**2
    is_present = special.ndtr(-latent) < _frequencies(state, inputs)[:, None]
    latent = np.where(units["origin"][:, None], latent, generator.normal(size=latent.shape))
    z = is_present * (level + np.sqrt(variance.clip(0)) * latent)
    return units["origin"][:, None] + z / units["per_unit"][:, None]


def _moments(state: Bayes | Sgd, block: Block) -> tuple[Floats, Floats]:
    """The mean and covariance of the inputs, as the evidence weighs the events."""
    size = len(block.inputs)
    if not isinstance(state, Bayes):
        if state.core.scaler.header["raw"][0]:
            raise ValueError("with standardize=False, SGD does not know what a field has added")
        return np.zeros(size), np.eye(size)
    gram = (inverse(block.covariance) - np.diag(1 / block.prior)).sum(axis=0)[:size, :size]
    has_intercept = INTERCEPT in block.inputs
    total = max(gram[0, 0] if has_intercept else state.core.totals["learned"][0] / 4, 1e-9)
    mean = gram[0] / total * has_intercept
    return mean, gram / total - np.outer(mean, mean)


def _design(state: Bayes | Sgd, block: Block, values: Floats, places: np.ndarray) -> Floats:
    nothing = np.zeros(values.shape[1])
    sample = Sample(values, places, nothing, nothing, nothing, False)
    return sample.design(block.inputs, weights.units_of(state.core, block.inputs), block.terms).T


def _frequencies(state: Bayes | Sgd, columns: Integers) -> Floats:
    learned = max(state.core.totals["learned"][0], 1)
    return np.minimum(state.core.columns["count"][columns] / learned, 1.0)
