"""How the logit depends on one feature."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from stream_logit.arrays import Floats, Integers
from stream_logit.features.design import design_matrix
from stream_logit.features.names import Name
from stream_logit.features.rows import Rows
from stream_logit.features.vocabulary import Vocabulary
from stream_logit.models import weights
from stream_logit.models.kernels.state import Bayes
from stream_logit.models.options import check_number
from stream_logit.models.terms.exchange import latest_events

_POINTS = 101
_MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Effect:
    """The logit at each of a feature's values, less its mean over those, with a credible band."""

    values: Any
    """Numbers, or the names of a field's commonest categories."""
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
        values = _range(state, inputs) if values is None else np.asarray(values, float).ravel()
        varied = values[:, None]
    else:
        inputs = _categories(state, vocabulary, feature, values)
        values, varied = vocabulary.names(inputs), np.eye(len(inputs))

    columns, z = _design(state, inputs, varied)
    means = z @ weights.means(state, columns)
    variances = ((z @ weights.covariances(state, columns[None])[:, 0]) * z).sum(axis=2)
    terms = weights.term_columns(state.core)
    variances += state.window.search["misfit"] * np.isin(terms, columns).sum() / max(len(terms), 1)
    reaches = NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(variances.clip(0))
    return [Effect(values, m, m - d, m + d) for m, d in zip(means.T, reaches, strict=True)]


def _range(state: Bayes, number: Integers) -> Floats:
    """That of nearly all recent values. Without those, that of the number's unit."""
    recent = latest_events(state, number, state.window.search["kept"][0]).values
    recent = recent[np.isfinite(recent)]
    if recent.any():
        low, high = np.quantile(recent, [0.005, 0.995])
        return np.linspace(low, high, _POINTS)
    origin, per_unit = (
        weights.units_of(state.core, number)["origin"],
        weights.per_unit(state.core, number),
    )
    return origin + np.linspace(-2.5 if origin else 0.0, 2.5, _POINTS) / per_unit


def _categories(state: Bayes, vocabulary: Vocabulary, field: Name, wanted: Any) -> Integers:
    inputs = vocabulary.categories_of(str(field))
    if not len(inputs):
        raise ValueError(f"the model has learned no number or field of categories named {field!r}")
    if wanted is None:
        commonest = np.argsort(-state.core.columns["count"][inputs], kind="stable")
        return inputs[commonest[:_MOST_CATEGORIES]]
    known = dict(zip(vocabulary.names(inputs), inputs, strict=True))
    if unknown := [value for value in wanted if f"{field}={value}" not in known]:
        raise ValueError(f"the model has not learned {field}={unknown[0]}")
    return np.array([known[f"{field}={value}"] for value in dict.fromkeys(wanted)], np.int32)


def _design(state: Bayes, inputs: Integers, varied: Floats) -> tuple[Integers, Floats]:
    """The columns that vary, and their centred z for each row of values of `inputs`."""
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
    return columns[varies], (z - z.mean(axis=0))[:, varies]
