"""A Gaussian belief over named weights."""

import functools
from dataclasses import dataclass

import numpy as np

from stream_logit.arrays import Floats
from stream_logit.features.names import Name


@dataclass(frozen=True)
class Posterior:
    """The weights that have a full covariance, starting with the intercept if there is one.

    It is kept in standard units, where it is well conditioned, beside the map to the user's.
    That map only scales each weight and shifts the intercept, so it inverts exactly.
    """

    names: list[Name]
    standard_mean: Floats
    standard_covariance: Floats
    scale: Floats
    """What each standard weight is multiplied by."""
    shift: Floats
    """How much of each standard weight the intercept takes on."""

    @functools.cached_property
    def mean(self) -> Floats:
        return self._map() @ self.standard_mean

    @functools.cached_property
    def covariance(self) -> Floats:
        return _symmetric(self._map() @ self.standard_covariance @ self._map().T)

    @functools.cached_property
    def precision(self) -> Floats:
        inverse = np.diag(1 / self.scale)
        inverse[:1] -= self.shift / self.scale
        return _symmetric(inverse.T @ np.linalg.inv(self.standard_covariance) @ inverse)

    @functools.cached_property
    def logdet(self) -> float:
        """The log determinant of the covariance."""
        standard = np.linalg.slogdet(self.standard_covariance).logabsdet
        return float(standard + 2 * np.log(self.scale).sum())

    def _map(self) -> Floats:
        matrix = np.diag(self.scale)
        matrix[:1] += self.shift
        return matrix


def _symmetric(matrix: Floats) -> Floats:
    return (matrix + matrix.T) / 2
