"""A learner's weights, read from its arrays and put into the user's units."""

from collections.abc import Sequence

import numpy as np

from stream_logit.arrays import Floats, Integers, Records
from stream_logit.features.names import Name
from stream_logit.features.rows import INTERCEPT
from stream_logit.features.vocabulary import Vocabulary
from stream_logit.models.kernels import calls
from stream_logit.models.kernels.state import Bayes, Core, Sgd
from stream_logit.models.posterior import Posterior
from stream_logit.models.scores import WeightTable, importance
from stream_logit.models.terms.definitions import Term, read_term, term_name
from stream_logit.native import symmetric
from stream_logit.native.pins import by_address


def means(state: Bayes | Sgd, columns: Integers) -> Floats:
    """Of the weights on z: a row for each column, and a column for each output."""
    outputs = state.core.totals["outputs"][0]
    if isinstance(state, Bayes):
        return state.core.mean[:outputs, columns].T
    out = np.empty((len(columns), outputs))
    calls.decayed_weights(by_address(state), columns, out)
    return out


def priors(state: Bayes, columns: Integers) -> Floats:
    """A column that has not been met has its group's."""
    records = state.core.columns[columns]
    return np.where(records["prior"], records["prior"], state.groups["prior"][records["group"]])


def variances(state: Bayes, columns: Integers) -> Floats:
    out = np.empty((len(columns), state.core.totals["outputs"][0]))
    calls.variances(by_address(state), columns, out)
    return out


def covariances(state: Bayes, pieces: Integers) -> Floats:
    """For each output, the covariance matrix of each row of columns."""
    outputs, size = state.core.totals["outputs"][0], pieces.shape[1]
    diagonal = variances(state, pieces.ravel()).T.reshape(outputs, *pieces.shape, 1) * np.eye(size)
    slots = state.core.columns["slot"][pieces]
    a, b = slots[:, :, None], slots[:, None, :]
    in_block = symmetric.entries(state.covariance[:outputs], np.maximum(a, 0), np.maximum(b, 0))
    return np.where((a >= 0) & (b >= 0), in_block, diagonal)


def block_columns(state: Bayes) -> Integers:
    return state.members[: state.belief["members"][0]].astype(np.int32)


def block_inputs(state: Bayes) -> Integers:
    """The block's intercept and inputs, without its terms."""
    members = block_columns(state)
    return members[(members == INTERCEPT) | (members > len(state.core.terms.factors))]


def columns_of_terms(core: Core) -> dict[Term, int]:
    return {read_term(core.terms, j): j for j in term_columns(core).tolist()}


def term_columns(core: Core) -> Integers:
    return 1 + np.flatnonzero(core.terms.factors["input"][:, 0]).astype(np.int32)


def names(core: Core, vocabulary: Vocabulary, columns: Integers) -> list[Name]:
    found = vocabulary.names(columns)
    for i in np.flatnonzero((columns > INTERCEPT) & (columns <= len(core.terms.factors))):
        found[i] = term_name(read_term(core.terms, columns[i]), vocabulary)
    return found


def fields(core: Core, vocabulary: Vocabulary, columns: Integers) -> list[list[Name]]:
    """The keys in an event that each column comes from."""
    inputs = {j: [ramp.input for ramp in term] for term, j in columns_of_terms(core).items()}
    return [[*dict.fromkeys(vocabulary.event_keys(inputs.get(j, [j])))] for j in columns.tolist()]


def units_of(core: Core, columns: Integers | slice) -> Records:
    return core.scaler.units[core.scaler.places[columns]]


def weight_table(
    state: Bayes | Sgd, vocabulary: Vocabulary, limit: int | None, columns: Sequence[int] | None
) -> WeightTable:
    counts = state.core.columns["count"]
    chosen = np.array([INTERCEPT, *(columns or ())], np.int32)
    if columns is None:
        chosen = np.arange(len(vocabulary), dtype=np.int32)
    chosen = chosen[np.isin(chosen, free_columns(state.core), invert=True)]
    if limit is not None and limit < len(chosen) - 1:
        top = np.argpartition(-importance(means(state, chosen), counts[chosen])[1:], limit)[:limit]
        chosen = np.append(chosen[:1], np.sort(chosen[1:][top]))

    scale, mean, std = per_unit(state.core, chosen), raw_means(state, chosen), None
    if isinstance(state, Bayes):
        std = np.sqrt(variances(state, chosen)) * scale[:, None]
        std[0] = np.sqrt(_intercept_variance(state))
    return WeightTable(
        names(state.core, vocabulary, chosen), chosen, mean, std, 1 / scale, counts[chosen]
    )


def raw_means(state: Bayes | Sgd, columns: Integers) -> Floats:
    """Per unit of each raw value. The first column is the intercept."""
    mean = means(state, columns) * per_unit(state.core, columns)[:, None]
    mean[0] = intercept(state)
    return mean


def intercept(state: Bayes | Sgd) -> Floats:
    columns, z = _raw_zero(state.core)
    return z @ means(state, columns)


def posteriors(state: Bayes, vocabulary: Vocabulary) -> list[Posterior]:
    columns = block_columns(state)
    named, scale = names(state.core, vocabulary, columns), per_unit(state.core, columns)
    shift = -units_of(state.core, columns)["origin"] * scale
    return [
        Posterior(named, mean, symmetric.to_squares(covariance, len(columns)), scale, shift)
        for mean, covariance in zip(means(state, columns).T, state.covariance, strict=False)
    ]


def free_columns(core: Core) -> Integers:
    """Those that are kept for terms, and have none."""
    return 1 + np.flatnonzero(core.terms.factors["input"][:, 0] == 0).astype(np.int32)


def _intercept_variance(state: Bayes) -> Floats:
    columns, z = _raw_zero(state.core)
    inside = state.core.columns["slot"][columns] >= 0
    block = covariances(state, columns[None, inside])[:, 0] @ z[inside] @ z[inside]
    return np.maximum(block + z[~inside] ** 2 @ variances(state, columns[~inside]), 0.0)


def per_unit(core: Core, columns: Integers) -> Floats:
    """The size of one raw unit in z. A number that has only been zero has no unit yet."""
    units = core.scaler.units
    return np.where(units["limit"] > 1, units["per_unit"], 1.0)[core.scaler.places[columns]]


def _raw_zero(core: Core) -> tuple[Integers, Floats]:
    """The columns and the z of an event whose raw values are all zero, with no limit on z."""
    header = core.scaler.header[0]
    columns = np.append(INTERCEPT, core.scaler.centred[: header["centred"]]).astype(np.int32)
    units = units_of(core, columns)
    z = -units["origin"] * units["per_unit"]
    z[0] = header["intercept"]
    return columns, z
