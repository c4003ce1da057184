"""The posterior, against the original routine, explicit inversion and exact integration."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, log_expit, logit, softmax
from sklearn.datasets import load_digits

from stream_logit import BayesianLogisticRegression, BayesianSoftmaxRegression, vb_logit_fit_iter
from tests.models.naive import NaiveLearner
from tests.support.simulation import logistic_stream, losses, mixed_stream

REFERENCES = sorted((Path(__file__).parent / "reference").glob("*.npz"))
every_reference = pytest.mark.parametrize("path", REFERENCES, ids=lambda path: path.stem)


def plain(variance, **options):
    return BayesianLogisticRegression(variance, fit_intercept=False, forgetting=None, **options)


@every_reference
def test_matches_the_original_routine(path):
    case = np.load(path)
    results = vb_logit_fit_iter(case["X"], case["y"])
    for name, result in zip(["w", "V", "invV", "logdetV"], results, strict=True):
        np.testing.assert_allclose(result, case[name], rtol=1e-8)


@every_reference
def test_the_jaakkola_learner_lands_near_the_original(path):
    case = np.load(path)
    model = plain(1 / case["X"].shape[1], update="jaakkola")
    model.learn_many(case["X"], case["y"])
    assert (abs(model.posterior.mean - case["w"]) < 0.05 * np.sqrt(np.diag(case["V"]))).all()


def test_the_routine_finishes_on_unix_times():
    X, y = logistic_stream(2000, [2.0, -1.0])
    w, _, invV, logdet = vb_logit_fit_iter(np.c_[X, 1.7e9 + np.arange(2000)], 2 * y - 1)
    assert w[0] > 1 > -0.5 > w[1]
    assert logdet == pytest.approx(-np.linalg.slogdet(invV).logabsdet, abs=0.01)


def test_the_routine_names_bad_input():
    with pytest.raises(ValueError, match="-1 or 1"):
        vb_logit_fit_iter([[1.0]], [0])
    with pytest.raises(ValueError, match=r"X\[0, 1\] is nan"):
        vb_logit_fit_iter([[1.0, np.nan]], [1])


@pytest.mark.parametrize(("update", "tolerance"), [("rvga", 3e-3), ("jaakkola", 1e-6)])
def test_matches_explicit_inversion(update, tolerance):
    X, y = logistic_stream(40, [1.0, -2.0, 0.5])
    X, weights = X * [1, 3, 0.2], np.random.default_rng(0).uniform(0.2, 3, 40)
    model, naive = plain(2.0, update=update), NaiveLearner(3, 2.0, update)
    model.learn_many(X, y, weights)
    for event in zip(X, y, weights, strict=True):
        naive.learn(*event)
    posterior, covariance = model.posterior, naive.covariance
    np.testing.assert_allclose(posterior.mean, naive.mean, rtol=tolerance)
    np.testing.assert_allclose(posterior.covariance, covariance, atol=tolerance * covariance.max())
    np.testing.assert_allclose(posterior.precision @ posterior.covariance, np.eye(3), atol=1e-9)
    assert posterior.logdet == pytest.approx(np.linalg.slogdet(covariance)[1], rel=tolerance)


@pytest.mark.parametrize(("block_size", "forgetting"), [(20, None), (9, None), (9, 0.01)])
def test_agrees_with_the_naive_learner_event_by_event(block_size, forgetting):
    X, y = logistic_stream(150, np.linspace(-1, 1, 20), intercept=-2)
    model = BayesianLogisticRegression(0.5, False, forgetting, block_size=block_size)
    naive = NaiveLearner(20, 0.5, block_size=block_size, forgetting=forgetting or 0.0)
    for x, label in zip(X, y, strict=True):
        event = dict(enumerate(x))
        assert model.predict_proba_one(event)[True] == pytest.approx(naive.predict(x), rel=0.01)
        model.learn_one(event, label)
        naive.learn(x, label)
    np.testing.assert_allclose([*model.weights.values()], naive.mean, atol=2e-3)
    np.testing.assert_allclose([*model.weights_std.values()], naive.deviations, rtol=2e-3)


@pytest.mark.parametrize("method", ["learn_many", "fit"])
@pytest.mark.parametrize("truth", [[1.2], [1.0, -0.7]])
def test_is_close_to_the_exact_posterior(truth, method):
    X, y = logistic_stream(400, truth)
    X[:, -1] += 0.5 * X[:, 0]
    grid = np.stack(np.meshgrid(*[np.linspace(-3, 3, 181)] * len(truth)), -1).reshape(
        -1, len(truth)
    )
    mass = softmax(log_expit(grid @ (X.T * (2 * y - 1))).sum(axis=1) - (grid**2).sum(axis=1) / 2)
    mean, covariance = mass @ grid, np.atleast_2d(np.cov(grid.T, aweights=mass, bias=True))
    model = plain(1.0)
    getattr(model, method)(X, y)
    assert (abs(model.posterior.mean - mean) < 0.3 * np.sqrt(np.diag(covariance))).all()
    np.testing.assert_allclose(model.posterior.covariance, covariance, rtol=0.15)


@pytest.mark.parametrize(
    ("size", "intercept", "strength"), [(5000, 0, 1), (10_000, 0, 2.5), (40_000, -5.5, 0.45)]
)
def test_95_percent_intervals_hold_the_truth(size, intercept, strength):
    held = []
    for seed in range(40):
        rng = np.random.default_rng([1, seed])
        truth, scale = strength * rng.normal(size=10), 10 ** rng.uniform(-3, 3, 10)
        X, y = logistic_stream(size, truth, intercept, seed)
        model = BayesianLogisticRegression()
        model.learn_many((X + 5) * scale, y)
        held += [
            abs(model.weights[i] - truth[i] / scale[i]) < 1.96 * model.weights_std[i]
            for i in range(10)
        ]
    assert 0.9 <= np.mean(held) <= 0.99


def test_the_posterior_is_in_the_users_units():
    X, y = logistic_stream(500, [1.0, -1.0])
    model = BayesianLogisticRegression()
    model.learn_many(X * [100, 0.01] + [300, 0.05], y)
    posterior, x = model.posterior, np.array([1, 250, 0.06])
    assert posterior.names == ["(intercept)", 0, 1]
    np.testing.assert_allclose(posterior.mean, [model.intercept, *model.weights.values()])
    np.testing.assert_allclose(posterior.covariance @ posterior.precision, np.eye(3), atol=1e-8)
    np.testing.assert_allclose(np.diag(posterior.covariance), model.weight_table().std[:, 0] ** 2)
    assert posterior.logdet == pytest.approx(np.linalg.slogdet(posterior.covariance).logabsdet)
    reach = 1.959964 * np.sqrt(x @ posterior.covariance @ x)
    expected = expit(x @ posterior.mean + np.array([-reach, reach]))
    np.testing.assert_allclose(model.predict_interval_one({0: 250, 1: 0.06}), expected, rtol=1e-6)


def test_a_new_feature_is_at_its_prior():
    model = plain(4.0)
    model.learn_one({"other": 1}, True)
    assert logit(model.predict_interval_one({"a": 3})[1]) == pytest.approx(6 * 1.959964)
    assert model.score_and_learn([{"a": 3}]).logits.tolist() == [[0, 36]]


def test_samples_follow_the_posterior_and_the_seed():
    X, y = logistic_stream(30, [1.0])
    model, twin = (BayesianLogisticRegression(seed=1).fit(X, y) for _ in range(2))
    draws = [model.sample_proba_one({0: 1.5})[True] for _ in range(4000)]
    quartiles = model.predict_interval_one({0: 1.5}, level=0.5)
    assert np.quantile(draws, [0.25, 0.75]) == pytest.approx(quartiles, abs=0.01)
    assert twin.sample_proba_one({0: 1.5})[True] == draws[0]


def test_softmax_takes_classes_as_they_appear_and_nears_the_true_loss():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    logits = X @ rng.normal(size=(4, 5))
    logits[:1000, 3:] = -np.inf
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    model = BayesianSoftmaxRegression(seed=0)
    assert model.predict_proba_one({0: 1}) == model.sample_proba_one({0: 1}) == {}
    true_loss = -np.log(softmax(logits, axis=1)[np.arange(6000), y])
    assert losses(model, X, y)[3000:].mean() < 1.02 * true_loss[3000:].mean()
    assert sorted(model.weights_std) == sorted(model.weights) == [0, 1, 2, 3, 4]
    draws = [list(model.sample_proba_one({0: 1}).values()) for _ in range(300)]
    expected = list(model.predict_proba_one({0: 1}).values())
    assert np.mean(draws, axis=0) == pytest.approx(expected, abs=0.01)


def test_hundreds_of_noise_features_do_not_drown_the_signal():
    X, y = logistic_stream(5000, np.r_[1.0, -1.0, np.zeros(498)])
    model = BayesianLogisticRegression()
    assert losses(model, X, y)[-1000:].mean() < 0.6
    assert model.weights[0] == pytest.approx(1, abs=0.3)


def test_a_softmax_fit_is_as_sure_as_it_is_right():
    X, y = load_digits(return_X_y=True)
    train, test = np.arange(1200) % 3 > 0, np.arange(1200) % 3 == 0
    model = BayesianSoftmaxRegression().fit(X[:1200][train], y[:1200][train])
    assert losses(model, X[:1200][test], y[:1200][test]).mean() < 0.16


def test_a_field_of_noise_earns_a_narrow_prior():
    rng = np.random.default_rng(0)
    effects, (good, noise) = 2 * rng.normal(size=300), rng.integers(300, size=(2, 8000))
    y = rng.random(8000) < expit(effects[good])
    model = BayesianLogisticRegression()
    model.learn_many(
        [{"good": f"g{g}", "noise": f"n{n}"} for g, n in zip(good, noise, strict=True)], y
    )
    scores = model.score_and_learn([{"good": "?"}, {"noise": "?"}])
    good_std, noise_std = np.sqrt(scores.logits[:, 1])
    assert good_std > 1.5 > 0.5 > noise_std


@pytest.mark.parametrize("learner", [BayesianLogisticRegression, BayesianSoftmaxRegression])
def test_fit_ignores_row_order_and_streaming_goes_on_from_it(learner):
    events, labels = mixed_stream(3000)
    events[7]["amount"] = 1e20
    order = np.argsort(labels[:2000])
    model = learner().fit(events[:2000], labels[:2000])
    twin = learner().fit([events[i] for i in order], [labels[i] for i in order])
    for x in events[2000:2050]:
        assert twin.predict_proba_one(x) == pytest.approx(model.predict_proba_one(x), abs=1e-6)
    streamed = losses(learner(), events, labels)[2000:].mean()
    assert losses(twin, events[2000:], labels[2000:]).mean() < 1.01 * streamed
    assert twin.n_learned == 3000


@pytest.mark.parametrize(
    "options",
    [
        {"prior_variance": 0},
        {"forgetting": 1},
        {"forgetting": "on"},
        {"update": "x"},
        {"negative_rate": 0},
        {"negative_rate": 1.5},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BayesianLogisticRegression(**options)


def test_a_processor_with_narrower_registers_gets_the_same_posterior(tmp_path):
    X, y = logistic_stream(200, np.linspace(-1, 1, 21))
    np.savez(tmp_path / "in.npz", X=X, y=2 * y - 1)
    script = (
        "import numpy as np, stream_logit;"
        "from stream_logit.native.first_run import FillingCache;"
        "FillingCache.is_filling = True;"  # So that only this kernel is compiled.
        "np.save('out.npy', stream_logit.vb_logit_fit_iter(**np.load('in.npz'))[1])"
    )
    command = ["env", "NUMBA_CPU_NAME=generic", sys.executable, "-c", script]
    subprocess.run(command, check=True, cwd=tmp_path)
    expected = vb_logit_fit_iter(X, 2 * y - 1)[1]
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-10)


@pytest.mark.parametrize("intercept", [0.0, -4.0])
def test_a_wide_block_that_samples_its_steps_matches_a_batch_fit(intercept):
    rng, size, width = np.random.default_rng(0), 150_000, 40
    X = rng.normal(size=(size, width)) + rng.normal(size=(size, 1))
    y = X @ rng.normal(0, 0.1, width) + intercept + rng.logistic(size=size) > 0
    model = BayesianLogisticRegression(max_terms=0, forgetting=None)
    model.learn_many(X, y)

    Z, best = np.column_stack([np.ones(size), X]), model.posterior.mean
    for _ in range(3):
        p = 1 / (1 + np.exp(-Z @ best))
        covariance = np.linalg.inv((Z.T * p * (1 - p)) @ Z)
        best = best + covariance @ Z.T @ (y - p)
    std = np.sqrt(np.diag(covariance))
    assert np.sqrt(np.mean(((model.posterior.mean - best) / std) ** 2)) < 0.35
    # Tempering widens all of them by a tenth, and the intercept's by more.
    widths = np.sqrt(np.diag(model.posterior.covariance)) / std
    assert widths[1:] == pytest.approx(1.1, abs=0.08)
