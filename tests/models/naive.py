"""The binary Bayesian learner under a plain prior, as slowly and obviously as it can be written."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

_X = np.linspace(-12, 12, 2001)
_MASS = np.exp(-(_X**2) / 2) / np.exp(-(_X**2) / 2).sum()


def expected(function, mean, variance):
    return function(mean + np.sqrt(variance) * _X) @ _MASS


def slope(logit):
    return expit(logit) * expit(-logit)


class NaiveLearner:
    """The first `block_size` weights have covariances. It inverts matrices, and knows no tiles."""

    def __init__(self, size, prior_variance, update="rvga", block_size=None, forgetting=0.0):
        self.prior = prior_variance * np.eye(size)
        self.mean, self.covariance = np.zeros(size), self.prior.copy()
        self.update, self.forgetting = update, forgetting
        in_block = np.arange(size) < (block_size or size)
        self.kept = np.outer(in_block, in_block) | np.eye(size, dtype=bool)

    @property
    def deviations(self):
        return np.sqrt(np.diag(self.covariance))

    def predict(self, x):
        return expected(expit, x @ self.mean, x @ self.covariance @ x)

    def learn(self, x, y, w=1.0):
        precision, h = np.linalg.inv(self.covariance), 0.0
        m, u = x @ self.mean, self.covariance @ x
        for _ in range(100):
            covariance = np.linalg.inv(precision + h * np.outer(x, x))
            c, before = x @ covariance @ x, h
            if self.update == "jaakkola":
                mean = covariance @ (precision @ self.mean + w * (y - 0.5) * x)
                xi = np.sqrt(c + (x @ mean) ** 2)
                h = w * np.tanh(xi / 2) / (2 * xi)
            else:
                g = brentq(lambda g, c=c: g - w * (y - expected(expit, m + g * x @ u, c)), -w, w)
                mean = self.mean + g * u
                h = w * expected(slope, x @ mean, c)
            if abs(h - before) < 1e-12:
                break
        self.mean, covariance = mean, covariance * self.kept
        self.covariance = covariance + self.forgetting * (self.prior - covariance)
