"""The scalar problems, against numerical integration."""

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from stream_logit import BayesianSoftmaxRegression
from stream_logit.models.kernels import links, rules
from tests.models.naive import expected, slope

expected_sigmoid = numba.njit(lambda m, c: links.expected_sigmoid(m, c))
rvga = numba.njit(lambda m, c, w: rules.rvga(m, c, 1, w))
match_moments = numba.njit(lambda m, c, w: rules.match_moments(m, c, w))

seeded = settings(derandomize=True, max_examples=300, deadline=None)


def powers(low, high):
    return st.floats(low, high).map(lambda power: 10**power)


@seeded
@given(st.floats(-30, 30), powers(-6, 1.5))
def test_expectations_keep_their_digits_in_the_tails(m, c):
    value, first, _ = expected_sigmoid(m, c)
    assert value == pytest.approx(expected(expit, m, c), rel=2e-4, abs=0)
    assert first == pytest.approx(expected(slope, m, c), rel=2e-3, abs=0)


@seeded
@given(st.floats(-3, 3), powers(1.5, 4))
def test_expectations_hold_for_a_very_wide_logit(deviations, c):
    m = deviations * c**0.5
    assert expected_sigmoid(m, c)[0] == pytest.approx(expected(expit, m, c), rel=0.01)


@seeded
@given(st.floats(-150, 150), powers(-9, 12), powers(-3, 12))
def test_the_rvga_step_solves_its_equations(m, c, weight):
    g, h = rvga(m, c, weight)
    miss, bend, _ = expected_sigmoid(-(m + c * g), c / (1 + h * c))
    assert (g, h) == pytest.approx((weight * miss, weight * bend), rel=0.03, abs=1e-9 / c)


@seeded
@given(st.floats(-12, 12), powers(-3, 1.4))
def test_matched_moments_are_the_exact_posteriors(m, c):
    g, h = match_moments(m, c, 1.0)
    total, first, second = (expected(lambda a, n=n: expit(a) * a**n, m, c) for n in range(3))
    mean = first / total
    assert m + c * g == pytest.approx(mean, abs=2e-3 * c**0.5)
    assert c / (1 + h * c) == pytest.approx(second / total - mean**2, rel=0.01)


@seeded
@given(st.floats(-50, 50), powers(-6, 6), powers(0, 12))
def test_a_heavy_event_moves_a_logit_no_further_than_its_weight_warrants(m, c, weight):
    g, h = match_moments(m, c, weight)
    assert h >= 0
    assert m <= m + c * g <= max(m, np.log(weight * c + 1)) + 8 * (1 + c**0.5)


def test_a_softmax_score_is_the_mean_over_its_posterior():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = (X @ rng.normal(size=(2, 8)) + rng.gumbel(size=(300, 8))).argmax(axis=1)
    model = BayesianSoftmaxRegression(1.0).fit(X, y)
    x = np.array([1, 2.5, -2.5])
    moments = np.array([(x @ p.mean, np.sqrt(x @ p.covariance @ x)) for p in model.posteriors])
    exact = softmax(rng.normal(*moments.T, size=(200_000, 8)), axis=1).mean(axis=0)
    assert [*model.predict_proba_one({0: 2.5, 1: -2.5}).values()] == pytest.approx(exact, rel=0.1)
