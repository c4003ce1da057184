import numpy as np
import pytest
from scipy.special import softmax

from benchmarks.workers import simulate, stream
from stream_logit import (
    BayesianLogisticRegression,
    BayesianSoftmaxRegression,
    SGDLogisticRegression,
    merge,
)
from stream_logit.models.merge.absorbing import absorb
from stream_logit.models.merge.evidence import Evidence, evidence_since
from stream_logit.persistence import archive
from tests.support.simulation import fingerprint, logistic_stream, losses, mixed_stream


def taught(model, X, y):
    model = model.copy()
    model.learn_many(X, y)
    return model


def test_precisions_add_and_the_base_counts_once():
    X, y = logistic_stream(900, [1.0, -1.0])
    base = taught(BayesianLogisticRegression(1.0, forgetting=None), X[:300], y[:300])
    parts = [taught(base, X[rows], y[rows]) for rows in (slice(300, 600), slice(600, 900))]
    untouched = [fingerprint(model) for model in (base, *parts)]
    merged = merge(parts, base)
    a, b, shared = (model.posterior for model in (*parts, base))
    precision = a.precision + b.precision - shared.precision
    pull = a.precision @ a.mean + b.precision @ b.mean - shared.precision @ shared.mean
    np.testing.assert_allclose(merged.posterior.precision, precision, rtol=1e-8)
    np.testing.assert_allclose(merged.posterior.mean, np.linalg.solve(precision, pull), rtol=1e-8)
    assert merged.n_learned == 900
    assert [fingerprint(model) for model in (base, *parts)] == untouched


@pytest.mark.parametrize("block_size", [4, 128])
@pytest.mark.parametrize("learner", [BayesianLogisticRegression, BayesianSoftmaxRegression])
def test_parts_of_a_mixed_stream_merge_to_one_learner(learner, block_size):
    events, labels = mixed_stream(7000)
    blank = learner(block_size=block_size)
    merged = merge(taught(blank, events[i:6000:3], labels[i:6000:3]) for i in range(3))
    single = taught(blank, events[:6000], labels[:6000])
    ours, theirs = (losses(m, events[6000:], labels[6000:]).mean() for m in (merged, single))
    assert ours < 1.01 * theirs


@pytest.mark.parametrize("order", [1, -1])
def test_parts_that_met_other_features_and_scales(order):
    rng = np.random.default_rng(0)
    parts = []
    for own, spread, centre in [("left", 0.1, 1000), ("right", 2.0, 1001)]:
        shared, extra = centre + spread * rng.normal(size=5000), 50 * rng.normal(size=5000)
        y = shared - 1000 + extra / 50 + rng.logistic(size=5000) > 0
        events = [{"shared": a, own: b} for a, b in zip(shared, extra, strict=True)]
        parts.append(taught(BayesianLogisticRegression(), events, y))
    merged = merge(parts[::order])
    for name, truth in {"shared": 1, "left": 0.02, "right": 0.02}.items():
        assert merged.weights[name] == pytest.approx(truth, rel=0.12)
    assert merged.predict_proba_one({"shared": 1003})[True] == pytest.approx(0.95, abs=0.02)
    assert merged.predict_proba_one({"shared": 1000})[True] == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("order", [1, -1])
def test_a_flag_that_is_constant_in_each_part(order):
    blank = BayesianLogisticRegression()
    parts = [taught(blank, [{"on": on}] * 4000, (np.arange(4000) % 4 > 0) == on) for on in (0, 1)]
    merged = merge(parts[::order])
    rates = [merged.predict_proba_one({"on": on})[True] for on in (0, 1)]
    assert rates == pytest.approx([0.25, 0.75], abs=0.02)


def test_parts_that_met_other_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 1))
    y = np.array(["a", "b", "c"])[(X * [-1, 0, 1] + rng.gumbel(size=(9000, 3))).argmax(axis=1)]
    halves = (y != "c") & (np.arange(9000) < 4500), (y != "a") & (np.arange(9000) >= 4500)
    merged = merge(taught(BayesianSoftmaxRegression(), X[rows], y[rows]) for rows in halves)
    expected = dict(zip("abc", softmax([-1, 0, 1]), strict=True))
    assert merged.predict_proba_one({0: 1.0}) == pytest.approx(expected, abs=0.04)


def test_workers_that_forget_are_as_unsure_as_one_learner():
    X, y = stream(60_000, 5, 0.0)
    single = taught(BayesianLogisticRegression(forgetting=1e-5), X, y)
    shared, _, _ = simulate(single, X, y, workers=3, longest_exchange=50)
    np.testing.assert_allclose(shared.weight_table().std, single.weight_table().std, rtol=0.25)


def test_64_workers_from_a_cold_start_with_rare_positives():
    X, y = stream(100_000, 10, -5.3, seed=1)
    _, together, _ = simulate(BayesianLogisticRegression(), X, y, workers=64)
    assert together.mean() < 1.03 * losses(BayesianLogisticRegression(), X, y).mean()


def test_many_workers_do_not_overshoot_after_a_change():
    X, y = stream(1_000_000, 10, 0.0, flips=True)
    _, together, _ = simulate(BayesianLogisticRegression(), X, y, workers=64)
    assert together[-100_000:].mean() < 1.03 * together[400_000:500_000].mean()


def test_evidence_survives_the_wire():
    events, labels = mixed_stream(500)
    base = BayesianSoftmaxRegression(block_size=8)
    evidence, near, far = (
        evidence_since(base, taught(base, events, labels)),
        base.copy(),
        base.copy(),
    )
    absorb(near, evidence)
    absorb(far, Evidence.from_state(archive.from_bytes(archive.to_bytes(evidence.to_state()), "")))
    assert near.weights == far.weights


def test_what_cannot_merge_is_refused():
    with pytest.raises(TypeError, match="Bayesian"):
        merge([SGDLogisticRegression()])
    with pytest.raises(ValueError, match="forgetting=None"):
        merge([BayesianLogisticRegression(), BayesianLogisticRegression(forgetting=None)])
    with pytest.raises(ValueError, match="copy of the base"):
        merge([BayesianLogisticRegression()], taught(BayesianLogisticRegression(), [{}], [True]))
