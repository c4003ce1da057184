"""A learner's weights, by name and in the user's units."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_logit.models.kernels import calls, units
from stream_logit.models.kernels.state import INTERCEPT, Floats
from stream_logit.models.name_list import Name
from stream_logit.models.scores import Rows, WeightTable, importance
from stream_logit.models.stateful import Family, Stateful
from stream_logit.models.values import Features

BASELINE_NAME = "(baseline)"


class Readable(Stateful[Family]):
    @abc.abstractmethod
    def _standard_weights(self, columns: NDArray[np.int32]) -> tuple[Floats, Floats | None]:
        """Means and variances of weights on z: a row for each column, a column for each output."""

    @abc.abstractmethod
    def _by_class(self, results: list[Any]) -> Any:
        """One result for each output, in the form that users get."""

    @property
    def weights(self) -> Any:
        """Each feature's weight on the logit, per unit of its raw value."""
        table = self.weight_table()
        return self._by_name(table.names[1:], table.mean[1:])

    @property
    def intercept(self) -> Any:
        """The logit where every raw value is zero."""
        return self._by_class(self._intercept()[0].tolist())

    def weight_table(
        self, limit: int | None = None, columns: Sequence[int] | None = None
    ) -> WeightTable:
        """The intercept with every weight, the `limit` that matter most, or those of `columns`."""
        self._make_room()  # In case learning was interrupted just after it met a new name.
        records = self._state.core.columns
        chosen = np.array([INTERCEPT, *(columns or ())], np.int32)
        if columns is None:
            chosen = np.arange(len(self.vocabulary), dtype=np.int32)
        if limit is not None and limit < len(chosen) - 1:
            ranks = -importance(self._standard_weights(chosen)[0], records["count"][chosen])
            top = np.argpartition(ranks[1:], limit)[:limit]
            chosen = np.append(chosen[:1], np.sort(chosen[1:][top]))

        mean, variance = self._standard_weights(chosen)
        per_unit = self._per_unit(chosen)
        mean *= per_unit[:, None]
        std = None if variance is None else np.sqrt(variance) * per_unit[:, None]
        mean[0], intercept_variance = self._intercept()
        if std is not None and intercept_variance is not None:
            std[0] = np.sqrt(intercept_variance)
        names = self.vocabulary.names(chosen)
        return WeightTable(names, chosen, mean, std, 1 / per_unit, records["count"][chosen])

    def explain_one(self, x: Features) -> Any:
        """Each feature's share of the logit. The shares add up to it.

        A number's share is measured from its usual value, and "(baseline)" is the logit of an
        event that has every number at its usual value and no category.
        """
        row = self._standardize(self._encoder.row(x))
        shares = self._standard_weights(row.columns)[0] * row.values[:, None]
        names = self.vocabulary.names(row.columns)
        names[: self.fit_intercept] = [BASELINE_NAME] * self.fit_intercept
        return self._by_name(names, shares)

    def _by_name(self, names: list[Name], table: Floats) -> Any:
        return self._by_class([dict(zip(names, row, strict=True)) for row in table.T.tolist()])

    def _per_unit(self, columns: NDArray[np.int32]) -> Floats:
        """The size of one raw unit in z. A column that has only been zero has no unit yet."""
        records = self._state.core.columns
        return np.where(records["limit"][columns] < units.LIMIT, 1.0, records["per_unit"][columns])

    def _raw_zero(self) -> tuple[NDArray[np.int32], Floats]:
        """The columns and the z of an event whose raw values are all zero, with no limit on z."""
        core = self._state.core
        centred = core.centred[: core.totals["centred"][0]]
        z = -core.columns["origin"][centred] * core.columns["per_unit"][centred]
        return np.append(INTERCEPT, centred).astype(np.int32), np.append(
            float(self.fit_intercept), z
        )

    def _intercept(self) -> tuple[Floats, Floats | None]:
        """Its mean for each output and, where known, its variance."""
        columns, z = self._raw_zero()
        return z @ self._standard_weights(columns)[0], None

    def _standardize(self, rows: Rows) -> Rows:
        state, size = self._private_state(), len(rows.starts) - 1
        room = len(rows.columns) + size * (1 + state.core.totals["centred"][0])
        out = Rows.blank(size, room)
        calls.standardize_many(state.core, state.event, rows, out)
        return out.trimmed()
