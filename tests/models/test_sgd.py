"""The SGD learners, against textbook steps, finite differences and scikit-learn."""

import numba
import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression

from stream_logit import SGDLogisticRegression, SGDSoftmaxRegression
from stream_logit.models.kernels import links
from tests.support.simulation import logistic_stream, losses

every_solver = pytest.mark.parametrize("solver", ["newton", "gd", "sgd"])


def theta_of(model):
    return model.weight_table().mean


def textbook(X, targets, weights, link, schedule, l2, batch_size):
    X, theta = np.c_[np.ones(len(X)), X], np.zeros((X.shape[1] + 1, targets.shape[1]))
    for step, start in enumerate(range(0, len(X), batch_size), 1):
        rows = slice(start, start + batch_size)
        errors = weights[rows, None] * (targets[rows] - link(X[rows] @ theta, start))
        rate = 0.1 / (np.sqrt(step) if schedule == "inverse_sqrt" else 1)
        theta += rate * (X[rows].T @ errors / batch_size - l2 * np.r_[0 * theta[:1], theta[1:]])
    return theta


@pytest.mark.parametrize("batch_size", [1, 8])
@pytest.mark.parametrize("l2", [0, 0.3])
@pytest.mark.parametrize("schedule", ["constant", "inverse_sqrt"])
@pytest.mark.parametrize("learner", [SGDLogisticRegression, SGDSoftmaxRegression])
def test_follows_the_textbook_steps(learner, schedule, l2, batch_size):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 4)) * (rng.random((200, 4)) < 0.5), rng.uniform(0.5, 2, 200)
    X[0], y = 1, np.r_[0, 1, 2, rng.integers(3, size=197)]
    model = learner(0.1, schedule, l2, batch_size, standardize=False)
    if model.multiclass:

        def link(logits, start):
            has_appeared = np.arange(3) <= np.arange(start, start + len(logits))[:, None]
            return softmax(np.where(has_appeared, logits, -np.inf), axis=1)

        expected = textbook(X, np.eye(3)[y], weights, link, schedule, l2, batch_size)
    else:
        y = y == 1
        link = lambda logits, _: expit(logits)  # noqa: E731
        expected = textbook(X, y[:, None], weights, link, schedule, l2, batch_size)
    model.learn_many([{i: v for i, v in enumerate(row) if v} for row in X], y, weights)
    np.testing.assert_allclose(theta_of(model), expected, rtol=1e-9, atol=1e-12)


def test_adagrad_divides_by_each_weights_own_gradients():
    X, y = logistic_stream(100, [1.0, -1.0])
    theta, squares = np.zeros(3), np.full(3, 0.25)
    for x, label in zip(np.c_[np.ones(100), X], y, strict=True):
        gradient = (label - expit(theta @ x)) * x
        squares += gradient**2
        theta += 0.5 * gradient / np.sqrt(squares)
    model = SGDLogisticRegression(0.5, standardize=False)
    model.learn_many(X, y)
    np.testing.assert_allclose(theta_of(model)[:, 0], theta)


@pytest.mark.parametrize("learner", [SGDLogisticRegression, SGDSoftmaxRegression])
def test_a_step_is_the_gradient_by_finite_differences(learner):
    model = learner(0.05, "constant", l2=0.2, standardize=False)
    X, _ = logistic_stream(30, [1.0, -1.0])
    model.learn_many(X, np.arange(30) % (3 if model.multiclass else 2))
    before = theta_of(model)

    def objective(flat):
        theta = flat.reshape(before.shape)
        logits = np.array([1, 0.7, -2]) @ theta
        likelihood = log_softmax(logits)[1] if model.multiclass else log_expit(logits[0])
        return -1.5 * likelihood + 0.1 * (theta[1:] ** 2).sum()

    model.learn_one({0: 0.7, 1: -2}, 1, w=1.5)
    step = (before - theta_of(model)).ravel() / 0.05
    np.testing.assert_allclose(step, approx_fprime(before.ravel(), objective), atol=1e-6)


def test_softmax_is_stable_far_from_zero():
    scores = np.array([-1000.0, -1001.0, -1002.0])
    numba.njit(lambda row: links.softmax(row))(scores)
    assert scores.round(3).tolist() == [0.665, 0.245, 0.090]


@every_solver
@pytest.mark.parametrize("standardize", [True, False])
def test_fit_reaches_scikit_learns_optimum(solver, standardize):
    X, y = logistic_stream(1000, [1.0, -2.0, 0.5], 0.5)
    X, weights = np.c_[X[:, :2] * [100, 0.01] + [1000, 0], np.exp(X[:, 2])], 1 + np.arange(1000) % 3
    oracle = LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X, y, weights)
    model = SGDLogisticRegression(standardize=standardize).fit(X, y, weights, solver=solver)
    expected = np.r_[oracle.intercept_, oracle.coef_[0]]
    np.testing.assert_allclose(theta_of(model)[:, 0], expected, rtol=1e-5)


@every_solver
@pytest.mark.parametrize(
    ("learner", "load"),
    [(SGDLogisticRegression, load_breast_cancer), (SGDSoftmaxRegression, load_wine)],
)
def test_fit_with_l2_matches_scikit_learn_on_real_data(learner, load, solver):
    X, y = load(return_X_y=True)
    oracle = LogisticRegression(alpha=0.05 * len(y), solver="newton-cholesky", tol=1e-12)
    model = learner(l2=0.05, standardize=False).fit(X, y, solver=solver)
    np.testing.assert_allclose(
        model.predict_proba_many(X), oracle.fit(X, y).predict_proba(X), atol=2e-3
    )


@every_solver
@pytest.mark.parametrize("learner", [SGDLogisticRegression, SGDSoftmaxRegression])
def test_fit_copes_with_separable_data(learner, solver):
    X, _ = logistic_stream(200, [1.0, 1.0])
    y = X.sum(axis=1) > 0
    model = learner().fit(X, y, solver=solver)
    assert np.isfinite(theta_of(model)).all()
    assert (model.predict_many(X) == y).all()


def test_streaming_after_fit_does_not_undo_it():
    X, y = logistic_stream(5500, [1.0, -2.0])
    model = SGDLogisticRegression().fit(X[:5000], y[:5000])
    fitted = theta_of(model)
    assert losses(model, X[5000:], y[5000:]).mean() < 0.45
    np.testing.assert_allclose(theta_of(model), fitted, atol=0.1)
