import numpy as np
import pytest

from stream_logit import (
    BayesianLogisticRegression,
    BayesianSoftmaxRegression,
    DriftMonitor,
    SGDLogisticRegression,
)
from tests.monitoring.streams import CHANGE, Stream


def explicit_kl(now, before):
    precision, gap = np.linalg.inv(before.covariance), now.mean - before.mean
    logdets = np.linalg.slogdet(before.covariance)[1] - np.linalg.slogdet(now.covariance)[1]
    return (np.trace(precision @ now.covariance) + gap @ precision @ gap - len(gap) + logdets) / 2


def pinned_then_moved(learner, x, labels):
    model = learner()
    model.learn_many(x[:20], labels[:20])  # So early that its units will change.
    monitor, before = DriftMonitor(model, reference="pinned"), model.copy()
    monitor.learn_many(x[20:], labels[20:])
    return monitor, before


@pytest.mark.parametrize("learner", [BayesianLogisticRegression, BayesianSoftmaxRegression])
def test_kl_matches_the_textbook_formula(learner):
    stream = Stream(0)
    monitor, before = pinned_then_moved(learner, 3 + 2 * stream.x, stream.labels_after_moving(3, 1))
    expected = sum(map(explicit_kl, monitor.model.posteriors, before.posteriors, strict=True))
    assert monitor.kl_divergence == pytest.approx(expected, rel=1e-6)


def test_kl_survives_an_offset_the_size_of_a_unix_time():
    stream = Stream(0)
    labels = stream.labels()
    near, _ = pinned_then_moved(BayesianLogisticRegression, 1e4 + stream.x, labels)
    far, _ = pinned_then_moved(BayesianLogisticRegression, 1.7e9 + stream.x, labels)
    assert far.kl_divergence == pytest.approx(near.kl_divergence, rel=0.1)


@pytest.mark.parametrize("learner", [BayesianLogisticRegression, SGDLogisticRegression])
def test_movement_is_the_change_in_each_weight(learner):
    stream = Stream(0)
    monitor, before = pinned_then_moved(learner, stream.x, stream.labels())
    monitor.learn_one({"new": 1.0}, True)
    expected = {name: w - before.weights.get(name, 0) for name, w in monitor.model.weights.items()}
    assert monitor.movement == pytest.approx(expected)
    assert (monitor.kl_divergence is None) == (learner is SGDLogisticRegression)


def test_a_rolling_reference_settles_after_a_change_and_a_pinned_one_does_not():
    stream = Stream(0, length=40_000)
    labels = stream.labels_after_moving(3, 2)
    rolling, pinned = (DriftMonitor(BayesianLogisticRegression()) for _ in range(2))
    divergences = []
    for start in range(0, stream.length, 500):
        if start == CHANGE:
            pinned.pin_reference()
            assert pinned.kl_divergence == pytest.approx(0, abs=1e-9)
        for monitor in rolling, pinned:
            monitor.learn_many(stream.x[start : start + 500], labels[start : start + 500])
        divergences.append(rolling.kl_divergence)
    assert divergences[-1] < max(divergences[CHANGE // 500 :]) / 10
    assert pinned.kl_divergence > 20 * rolling.kl_divergence


def test_a_posterior_that_only_shrinks_stays_close_to_its_rolling_reference():
    stream, monitor = Stream(0, 20_000), DriftMonitor(BayesianLogisticRegression(forgetting=None))
    for _ in range(50):
        monitor.learn_many(stream.x, stream.labels())
    assert 0 < monitor.kl_divergence < 3


def test_uncertainty_is_the_root_of_the_summed_variances():
    stream = Stream(0, length=1000)
    monitor = DriftMonitor(BayesianLogisticRegression(prior_variance=1.0))
    monitor.learn_many(stream.x, stream.labels())
    assert monitor.uncertainty**2 == pytest.approx(np.trace(monitor.model.posterior.covariance))


def test_an_unknown_reference_is_refused():
    with pytest.raises(ValueError, match="reference"):
        DriftMonitor(BayesianLogisticRegression(), reference="fixed")
