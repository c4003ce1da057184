"""The block's posterior, and the window's log-likelihood as a quadratic around its mean."""

from functools import cached_property

import numpy as np

from stream_logit.arrays import Floats, times
from stream_logit.models import weights
from stream_logit.models.kernels.state import Bayes
from stream_logit.models.terms.block import Block
from stream_logit.models.terms.sample import Sample, grams


class Linearisation:
    """With a row of Z for each column of the block, and gradients r and curvatures h by event."""

    def __init__(self, state: Bayes, sample: Sample) -> None:
        self.block, self.sample = Block.of(state), sample
        block = self.block
        self.Z = self.sample.design(
            block.inputs, weights.units_of(state.core, block.inputs), block.terms
        )
        self.logits = block.mean @ self.Z
        self.r, self.h = self.sample.errors(self.logits)

    @cached_property
    def H(self) -> Floats:
        return grams(self.Z, self.Z, self.h)

    @cached_property
    def residuals(self) -> Floats:
        """What the block's own columns could not take out of r."""
        step = times(self._inverse, self.r @ self.Z.T - self.block.mean / self.block.prior)
        return self.r - self.h * (step @ self.Z)

    @cached_property
    def _inverse(self) -> Floats:
        return inverse(self.H + np.diag(1 / self.block.prior))

    def regress(self, F: Floats) -> tuple[Floats, Floats]:
        """For each output, A such that AᵀZ is nearest to F, and the Gram matrix Σ h·z fᵀ."""
        cross = grams(self.Z, F, self.h)
        return self._inverse @ cross, cross


def inverse(matrices: Floats) -> Floats:
    """The added hair keeps them positive definite where rounding has worn them thin."""
    return np.asarray(np.linalg.inv(matrices * (1 + 1e-11 * np.eye(matrices.shape[-1]))), float)
