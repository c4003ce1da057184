"""How the logit depends on one feature."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_logit.arrays import Floats, Integers
from stream_logit.features.design import design_matrix
from stream_logit.features.names import Name
from stream_logit.features.rows import Rows
from stream_logit.features.vocabulary import Vocabulary
from stream_logit.models import weights
from stream_logit.models.intervals import deviations
from stream_logit.models.kernels.state import Bayes
from stream_logit.models.options import check_number
from stream_logit.models.terms.exchange import latest_events

_POINTS = 101
_MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Effect:
    """The logit at each of a feature's values, less its mean over events, with a credible band."""

    values: Any
    """Numbers, or the values of a field of categories."""
    logit: Floats
    low: Floats
    high: Floats


def effects(
    state: Bayes, vocabulary: Vocabulary, feature: Name, values: Any, level: float
) -> list[Effect]:
    """One for each output. Other numbers have their usual value, and categories their share."""
    check_number("level", level, above=0, below=1)
    if vocabulary.has_number(feature):
        inputs = vocabulary.find_numbers([feature])
        grid, usual = _number_values(state, inputs)
        values = grid if values is None else np.asarray(values, float).ravel()
        usual, shares, varied = usual[:, None], np.ones(len(usual)), values[:, None]
    else:
        inputs, values, usual, varied = _categories(state, vocabulary, feature, values)
        shares = usual @ state.core.columns["count"][inputs]

    columns, z = _design(state, inputs, np.vstack([usual, varied]))
    z = z[len(usual) :] - shares @ z[: len(usual)] / max(shares.sum(), 1)
    means = z @ weights.means(state, columns)
    variances = ((z @ weights.covariances(state, columns[None])[:, 0]) * z).sum(axis=2)
    terms = weights.term_columns(state.core)
    variances += state.window.search["misfit"] * np.isin(terms, columns).sum() / max(len(terms), 1)
    reaches = deviations(level) * np.sqrt(variances.clip(0))
    return [Effect(values, m, m - d, m + d) for m, d in zip(means.T, reaches, strict=True)]


def _number_values(state: Bayes, number: Integers) -> tuple[Floats, Floats]:
    """A grid over nearly all recent values, and values that each stand for as many events.

    Without recent events, they go by the number's unit.
    """
    events = latest_events(state, number, state.window.search["kept"][0])
    is_given = np.isfinite(events.values[:, 0])
    recent, counts = events.values[is_given, 0], events.rows["stands_for"][is_given]
    if recent.any():
        middles = (np.arange(_POINTS) + 0.5) / _POINTS
        counts = counts + (not counts.any())  # An earlier release did not save them.
        usual = np.quantile(recent, middles, method="inverted_cdf", weights=counts)
        low, high = np.quantile(recent, [0.005, 0.995])
        return np.linspace(low, high, _POINTS), usual
    origin = weights.units_of(state.core, number)["origin"]
    steps = np.linspace(-2.5 if origin else 0.0, 2.5, _POINTS)
    return origin + steps / weights.per_unit(state.core, number), origin


def _categories(
    state: Bayes, vocabulary: Vocabulary, field: Name, values: Any
) -> tuple[Integers, list[str], Floats, Floats]:
    """Inputs, the values as text, and one-hot rows for the commonest and for those values."""
    inputs = vocabulary.categories_of(str(field))
    if not len(inputs):
        raise ValueError(f"the model has learned no number or field of categories named {field!r}")
    inputs = inputs[np.argsort(-state.core.columns["count"][inputs], kind="stable")]
    names = (str(name).removeprefix(f"{field}=") for name in vocabulary.names(inputs))
    known, commonest = dict(zip(names, inputs, strict=True)), inputs[:_MOST_CATEGORIES]
    values = [*known][: len(commonest)] if values is None else [*map(str, np.ravel(values))]
    if unknown := [value for value in values if value not in known]:
        raise ValueError(f"the model has not learned {field}={unknown[0]}")
    wanted = np.array([known[value] for value in values], np.int32)
    inputs = np.union1d(commonest, wanted)
    return inputs, values, 1.0 * (commonest[:, None] == inputs), 1.0 * (wanted[:, None] == inputs)


def _design(state: Bayes, inputs: Integers, varied: Floats) -> tuple[Integers, Floats]:
    """The columns that vary, and their z for each row of values of `inputs`."""
    core, factors = state.core, state.core.terms.factors["input"]
    used = np.union1d(factors[factors > 0], inputs).astype(np.int32)
    shares = core.columns["count"][used] / max(core.totals["learned"][0], 1)
    usual = np.where(core.scaler.places[used], weights.units_of(core, used)["origin"], shares)
    table = np.tile(usual, (len(varied), 1))
    table[:, np.searchsorted(used, inputs)] = varied
    rows = Rows(np.arange(len(table) + 1) * len(used), np.tile(used, len(table)), table.ravel())
    matrix = design_matrix(core.scaler, core.terms, rows)
    columns, places = np.unique(matrix.columns, return_inverse=True)
    z = np.zeros((len(table), len(columns)))
    z[np.repeat(np.arange(len(table)), np.diff(matrix.starts)), places] = matrix.z
    varies = (z != z[:1]).any(axis=0)
    return columns[varies], z[:, varies]
