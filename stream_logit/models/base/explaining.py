"""A learner's weights by name, and their shares in a score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.arrays import Floats, Integers
from stream_logit.features.design import DesignMatrix, design_matrix
from stream_logit.features.names import Name
from stream_logit.features.values import Features
from stream_logit.models import weights
from stream_logit.models.base.core import LearnerCore, exclusive
from stream_logit.models.contrasts import Contrasts, contrasts
from stream_logit.models.kernels.state import Bayes, Sgd
from stream_logit.models.scores import WeightTable

BASELINE_NAME = "(baseline)"


class Explaining[Family: (Bayes, Sgd)](LearnerCore[Family]):
    @property
    def weights(self) -> Any:
        """Each feature's weight on the logit, per unit of its raw value."""
        table = self.weight_table()
        return self.by_name(table.names[1:], table.mean[1:])

    @property
    @exclusive
    def intercept(self) -> Any:
        """The logit where every raw value is zero."""
        return self._by_class(weights.intercept(self._state).tolist())

    @exclusive
    def weight_table(
        self, limit: int | None = None, columns: Sequence[int] | None = None
    ) -> WeightTable:
        """The intercept with every weight, the `limit` that matter most, or those of `columns`."""
        return weights.weight_table(self._state, self.vocabulary, limit, columns)

    @exclusive
    def column_means(self) -> Floats:
        """The means of `weight_table` for all columns, without the cost of their names."""
        means = weights.raw_means(self._state, np.arange(len(self.vocabulary), dtype=np.int32))
        means[weights.free_columns(self._state.core)] = 0.0
        return means

    @exclusive
    def contrasts(self, columns: Integers) -> Contrasts:
        """The weights of those columns that are categories, against the means of their fields."""
        return contrasts(self._state, self.vocabulary, columns)

    @property
    def feature_counts(self) -> NDArray[np.int64]:
        """`WeightTable.counts` for every column."""
        return self._state.core.columns["count"][: len(self.vocabulary)].copy()

    @exclusive
    def explain_one(self, x: Features) -> Any:
        """Each feature's share of the logit. The shares add up to it.

        A number's share is measured from its usual value, and "(baseline)" is the logit of an
        event that has every number at its usual value and no category.
        """
        _, columns, z = self._design(x)
        names = weights.names(self._state.core, self.vocabulary, columns)
        names[: self.fit_intercept] = [BASELINE_NAME] * self.fit_intercept
        return self.by_name(names, weights.means(self._state, columns) * z[:, None])

    @exclusive
    def explained_fields(self, x: Features) -> dict[Name, list[Name]]:
        """For each share of `explain_one`, the fields of the event that it comes from."""
        core, columns = self._state.core, self._design(x).columns[self.fit_intercept :]
        fields = weights.fields(core, self.vocabulary, columns)
        return dict(zip(weights.names(core, self.vocabulary, columns), fields, strict=True))

    def _design(self, x: Features) -> DesignMatrix:
        core = self._state.core
        return design_matrix(core.scaler, core.terms, self._encoder.row(self._features(x)))

    def by_name(self, names: list[Name], table: Floats) -> Any:
        """A table with a row for each name and a column for each output, shaped like `weights`."""
        return self._by_class([dict(zip(names, row, strict=True)) for row in table.T.tolist()])

    def _by_class(self, results: list[Any]) -> Any:
        return dict(zip(self._labels, results, strict=False)) if self.multiclass else results[0]
