"""Any of a model's weights, as people want to read them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers
from stream_logit.features import names
from stream_logit.models.learner import Learner
from stream_logit.monitoring.capacity import watched_outputs
from stream_logit.monitoring.input_statistics import InputTable, Statistics
from stream_logit.monitoring.names import printable, valid
from stream_logit.monitoring.posterior_drift import moved

_WILD = 10.0
"""A deviation of this many of the model's own units comes from a few values that it clips."""


class Weight(NamedTuple):
    """One weight in the user's units. Its names are valid Unicode, but may hold markup."""

    column: int
    kind: Literal["intercept", "number", "category", "term"]
    feature: str
    field: str | None
    """That of a category."""
    label: str | None
    """The class, if the model is multinomial."""
    events: int
    mean: float
    std: float | None
    scale: float
    """A typical change: a number's standard deviation, or 1 for a flag, a category or a term."""
    movement: float | None
    """The change in `mean` since the reference."""
    is_contrast: bool
    shown_mean: float
    shown_std: float | None
    """If `is_contrast`, these two are against the mean of the field, and otherwise as above."""

    @property
    def importance(self) -> float:
        """A feature matters by how far it surely moves a logit, and how often."""
        return (abs(self.shown_mean) - (self.shown_std or 0.0)) * self.scale * self.events**0.5


@dataclass(frozen=True)
class Catalogue:
    model: Learner
    inputs: InputTable
    reference: Floats | None

    def weights(self, columns: Iterable[int]) -> list[Weight]:
        """Those of the intercept, and then of each column that has any."""
        model, vocabulary = self.model, self.model.vocabulary
        table = model.weight_table(
            columns=[j for j in dict.fromkeys(columns) if 0 < j < len(vocabulary)]
        )
        contrasts = model.contrasts(table.columns)
        shown_mean, shown_std = table.mean.copy(), None if table.std is None else table.std.copy()
        shown_mean[contrasts.applies] = contrasts.mean
        if shown_std is not None:
            shown_std[contrasts.applies] = contrasts.std
        labels = [*map(printable, model.classes)] if model.multiclass else [None]
        by_output = table.mean, table.std, moved(table, self.reference), shown_mean, shown_std
        mean, std, movement, shown, spread = (
            np.full(table.mean.shape, None).tolist() if part is None else part.tolist()
            for part in by_output
        )
        scales = map(
            _typical_change, self.inputs.of(table.columns), table.scale.tolist(), strict=True
        )
        rows = zip(
            table.columns.tolist(),
            self._kinds(table.columns),
            map(valid, table.names),
            [
                None if field is None else valid(field)
                for field in vocabulary.fields_of(table.columns)
            ],
            table.counts.tolist(),
            scales,
            contrasts.applies.tolist(),
            strict=True,
        )
        return [
            Weight(
                *(column, kind, name, field, labels[k], events, mean[i][k], std[i][k], scale),
                *(movement[i][k], is_contrast, shown[i][k], spread[i][k]),
            )
            for i, (column, kind, name, field, events, scale, is_contrast) in enumerate(rows)
            for k in range(watched_outputs(model))
        ]

    def search(self, text: str, limit: int) -> tuple[list[int], int]:
        """The columns whose names hold the text, and how many there are. Case is ignored in ASCII.

        Of more than `limit`, it gives the commonest and any that has exactly that name.
        """
        spelled = names.spell(text).lower()
        letters, ends = names.used(self.model.vocabulary.lexicon.arrays.features)
        letters = np.frombuffer(letters.tobytes().lower() + bytes(len(spelled)), np.uint8)
        starts = np.flatnonzero(letters[: ends[-1]] == spelled[0])
        for offset, letter in enumerate(spelled):
            starts = starts[letters[starts + offset] == letter]
        owners = np.searchsorted(ends, starts, side="right")
        found = np.flatnonzero(np.bincount(owners[starts + len(spelled) <= ends[owners]]))
        found = found[found > self._term_places]
        terms = self.model.weight_table(columns=range(1, self._term_places + 1))
        pairs = zip(terms.columns.tolist(), terms.names, strict=True)
        named = [column for column, name in pairs if spelled in names.spell(name).lower()]
        is_exact = ends[found] - ends[found - 1] == len(spelled)
        counts = np.where(is_exact, np.inf, self.model.feature_counts[found])
        return [*named, *_largest(found, counts, limit)], len(named) + len(found)

    def peers(self, column: int, limit: int) -> tuple[list[int], int]:
        """The commonest categories of this one's field, and how many it has."""
        fields = self.model.vocabulary.field_numbers(slice(len(self.model.vocabulary)))
        peers = np.flatnonzero(fields == fields[column])
        return _largest(peers, self.model.feature_counts[peers], limit), len(peers)

    def terms_with(self, field: object) -> list[int]:
        columns = self.model.weight_table(columns=range(1, self._term_places + 1)).columns[1:]
        fields = getattr(self.model, "term_fields", [])
        return [j for j, used in zip(columns.tolist(), fields, strict=True) if field in used]

    @property
    def _term_places(self) -> int:
        """Columns from 1 to this one are kept for terms."""
        return len(self.model.vocabulary) - 1 - self.model.n_features

    def _kinds(self, columns: Integers) -> list:
        is_numeric = self.model.vocabulary.is_numeric(columns)
        tests = [columns == 0, columns <= self._term_places, is_numeric]
        return np.select(tests, ["intercept", "term", "number"], "category").tolist()


def _largest(columns: NDArray, sizes: NDArray, limit: int) -> list[int]:
    return columns[np.argsort(-sizes, kind="stable")[:limit]].tolist()


def _typical_change(values: Statistics | None, unit: float) -> float:
    """`unit` is the model's, which follows the deviation only roughly."""
    if values is None or values.low == values.high or values.std > _WILD * unit:
        return unit
    return 1.0 if values.is_flag else values.std
