import numpy as np
import polars as pl
import pytest
from scipy.special import log_expit

from stream_logit import BayesianLogisticRegression, BayesianSoftmaxRegression
from tests.support.simulation import logistic_stream, losses

WEIGHTS = np.random.default_rng(5).normal(size=10)


def late_losses(model, X, y, delay):
    """Each event is scored `delay` events before it is learned."""
    order = np.column_stack([np.arange(len(y)), np.arange(len(y)) - delay]).ravel()
    labels = np.where(order >= 0, y[order], np.nan)
    labels[::2] = np.nan
    scores = model.score_and_learn(X[order], labels)
    return -np.log(scores.probabilities[::2, scores.classes.index(True)] * (2 * y - 1) + ~y + 1e-15)


@pytest.mark.parametrize("intercept", [0, -7])
def test_auto_costs_next_to_nothing_on_a_stationary_stream(intercept):
    X, y = logistic_stream(200_000, WEIGHTS, intercept)
    auto, never = (
        losses(BayesianLogisticRegression(forgetting=f), X, y).mean() for f in ("auto", None)
    )
    assert auto < 1.001 * never


@pytest.mark.parametrize("delay", [0, 500])
@pytest.mark.parametrize("learner", [BayesianLogisticRegression, BayesianSoftmaxRegression])
def test_auto_recovers_from_a_change_after_a_million_events(learner, delay):
    model = learner()
    model.learn_many(*logistic_stream(1_000_000, WEIGHTS))
    X, y = logistic_stream(5000, -WEIGHTS, seed=1)
    true_loss = -log_expit(X @ -WEIGHTS * (2 * y - 1))
    assert late_losses(model, X, y, delay)[4000:].mean() < 1.1 * true_loss[4000:].mean()

    model.learn_many(*logistic_stream(100_000, -WEIGHTS, seed=2))
    assert model.forgetting_rate < 1e-6


@pytest.mark.parametrize("block_size", [1, 128])
def test_no_variance_passes_its_prior(block_size):
    model = BayesianLogisticRegression(2.0, forgetting=1e-3, block_size=block_size)
    model.learn_one({"a": 1, "once": 1}, True)
    just_after = model.weights_std["once"]
    sides = pl.DataFrame({"side": ["left", "right"] * 500_000})
    model.learn_many(sides, np.arange(1_000_000) % 3 == 0)
    assert just_after < model.weights_std["once"] == pytest.approx(2**0.5)
    assert model.weight_table().std.max() <= 2**0.5 * (1 + 1e-9)


def test_a_fixed_rate_is_the_share_of_the_way_back_to_the_prior():
    model = BayesianLogisticRegression(1.0, fit_intercept=False, forgetting=0.1)
    model.learn_one({"a": 3}, True)
    gap = 1 - model.weights_std["a"] ** 2
    model.learn_many([{}] * 5, [True] * 5)
    assert 1 - model.weights_std["a"] ** 2 == pytest.approx(gap * 0.9**5)


@pytest.mark.parametrize("rate", [1e-3, 5e-3, 2e-2])
def test_a_clock_does_little_harm_under_quick_forgetting(rate):
    X, y = logistic_stream(20_000, [1.0], -4)
    with_clock = np.column_stack([X, 1.7e9 + 3 * np.arange(len(X))])
    bare, timed = (
        losses(BayesianLogisticRegression(forgetting=rate), rows, y).mean()
        for rows in (X, with_clock)
    )
    assert timed < 1.15 * bare
