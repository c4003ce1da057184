"""The logits of many events under one draw of the weights."""

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.features.batches import concatenate
from stream_logit.features.design import DesignMatrix, design_matrix
from stream_logit.features.encoder import Encoder
from stream_logit.features.frames import Events
from stream_logit.features.lexicon import NUMBERS
from stream_logit.features.rows import Rows
from stream_logit.features.units import LARGEST_COUNT
from stream_logit.features.vocabulary import Vocabulary
from stream_logit.models import labelling, weights
from stream_logit.models.kernels.state import Bayes


def of_known_names(state: Bayes, rows: Rows, generator: np.random.Generator) -> Floats:
    matrix = design_matrix(state.core.scaler, state.core.terms, rows)
    columns, places = np.unique(matrix.columns, return_inverse=True)
    noise = generator.standard_normal((len(columns), state.core.totals["outputs"][0]))
    errors = noise * np.sqrt(weights.variances(state, columns))
    inside = state.core.columns["slot"][columns] >= 0
    values, vectors = np.linalg.eigh(weights.covariances(state, columns[None, inside])[:, 0])
    errors[inside] = np.einsum("kab,kb->ak", vectors, np.sqrt(values.clip(0)) * noise[inside].T)
    return _times(matrix, (weights.means(state, columns) + errors)[places])


def of_new_names(
    state: Bayes, vocabulary: Vocabulary, X: Events, size: int, generator: np.random.Generator
) -> Floats:
    """Rows that share a new name share its weight. A vocabulary of their own tells which do."""
    is_raw = bool(state.core.scaler.header["raw"][0])
    encoder = Encoder(Vocabulary.blank(), is_raw)
    rows = concatenate(labelling.encode(encoder, None, X, np.ones(size), None, True).chunks)
    own = np.arange(1, len(encoder.vocabulary), dtype=np.int32)
    groups = np.append(0, -vocabulary.counterparts(encoder.vocabulary, own)).clip(0)
    noise = generator.standard_normal((len(groups), state.core.totals["outputs"][0]))
    draws = noise * np.sqrt(np.where(groups, state.groups["prior"][groups], 0.0))[:, None]
    z = np.nan_to_num(rows.values)
    if not is_raw:
        is_number = groups[rows.inputs] == NUMBERS
        z = np.where(is_number, np.sign(z), z.clip(-LARGEST_COUNT, LARGEST_COUNT))
    return _times(DesignMatrix(rows.starts, rows.inputs, z), draws[rows.inputs])


def _times(matrix: DesignMatrix, entry_weights: Floats) -> Floats:
    logits = np.zeros((len(matrix.starts) - 1, entry_weights.shape[1]))
    owners = np.repeat(np.arange(len(logits)), np.diff(matrix.starts))
    np.add.at(logits, owners, matrix.z[:, None] * entry_weights)
    return logits
