"""The learners' speed beside their peers': `python -m benchmarks.library`."""

import ctypes
from functools import partial

import numba
import numpy as np
from numba.extending import get_cython_function_address
from river import compose, linear_model, preprocessing
from sklearn.linear_model import SGDClassifier
from threadpoolctl import threadpool_limits

from benchmarks import peers, simulated
from benchmarks.timing import best_seconds, print_header, print_ratio
from stream_logit import (
    BayesianLogisticRegression,
    BayesianSoftmaxRegression,
    SGDLogisticRegression,
    SGDSoftmaxRegression,
)

WIDTHS = (10, 30, 100)


def predict_and_learn(make_model, events, labels):
    model = make_model()
    for x, y in zip(events, labels, strict=True):
        model.predict_proba_one(x)
        model.learn_one(x, y)


def compare(case, ours, peer_name, peer, events, labels, peer_events=None):
    """Each run starts from a blank model, so the cost of meeting new names is in it."""
    seconds = best_seconds(
        partial(predict_and_learn, ours, events, labels),
        partial(predict_and_learn, peer, peer_events or events, labels),
        repeats=3,
    )
    print_ratio(case, peer_name, *seconds, len(labels))


def scaled_river():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def one_hot_river():
    numbers = compose.SelectType(float) | preprocessing.StandardScaler()
    strings = compose.SelectType(str) | preprocessing.OneHotEncoder(drop_zeros=True)
    return (numbers + strings) | linear_model.LogisticRegression()


def one_hot_ad_predictor():
    """It has no use for numbers, so it is spared them."""
    encoder = preprocessing.OneHotEncoder(drop_zeros=True)
    return compose.SelectType(str) | encoder | linear_model.AdPredictor()


def numeric_dicts():
    raw_sgd = partial(SGDLogisticRegression, standardize=False)
    linear = partial(BayesianLogisticRegression, max_terms=0)
    for name, ours, peer_name, peer, classes in [
        ("Bayesian", BayesianLogisticRegression, "river, scaled", scaled_river, 2),
        ("Bayesian, `max_terms=0`", linear, "river, scaled", scaled_river, 2),
        ("SGD unscaled", raw_sgd, "river", linear_model.LogisticRegression, 2),
        ("SGD softmax", SGDSoftmaxRegression, "river", linear_model.SoftmaxRegression, 10),
        (
            "Bayesian softmax",
            BayesianSoftmaxRegression,
            "river",
            linear_model.SoftmaxRegression,
            10,
        ),
    ]:
        for width in WIDTHS:
            X, y = simulated.numeric(20_000 if classes == 2 else 8_000, width, classes)
            events = simulated.as_dicts(X)
            compare(f"{name}, {width} features", ours, peer_name, peer, events, y.tolist())


def strings_and_sparse():
    ours, plain_river = BayesianLogisticRegression, linear_model.LogisticRegression
    for case, (events, labels) in [
        ("Bayesian, 5 numbers, 5 strings", simulated.mixed(30_000)),
        ("Bayesian, 13 numbers, 26 strings", simulated.mixed(20_000, 13, 26)),
        ("Bayesian, 5 of 10,000 names", simulated.sparse(30_000, 5, 10_000)),
        ("Bayesian, 20 of 10,000 names", simulated.sparse(30_000, 20, 10_000)),
        ("Bayesian, 20 of 100,000 names", simulated.sparse(30_000, 20, 100_000)),
        ("Bayesian, 60 of 1,000,000 names", simulated.sparse(10_000, 60, 1_000_000)),
    ]:
        if "strings" in case:
            compare(case, ours, "river, one-hot", one_hot_river, events, labels)
            compare(case, ours, "`AdPredictor`, one-hot", one_hot_ad_predictor, events, labels)
        else:
            compare(case, ours, "river", plain_river, events, labels)
            compare(case, ours, "`AdPredictor`", linear_model.AdPredictor, events, labels)
        compare(case, ours, "Vowpal Wabbit", peers.VowpalWabbit, events, labels)
        lines = [peers.vw_line(event) for event in events]
        compare(case, ours, "the same, given its text", peers.VowpalWabbit, events, labels, lines)


def blas(name, arguments):
    address = get_cython_function_address("scipy.linalg.cython_blas", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


dsymv, dsyr = blas("dsymv", 10), blas("dsyr", 7)


@numba.njit
def blas_loop(X):
    """Only the two matrix operations of each update."""
    V, u = np.eye(X.shape[1]), np.zeros(X.shape[1])
    upper, n, step = np.array([85], np.uint8), np.array([len(u)], np.int32), np.ones(1, np.int32)
    one, zero, alpha = np.ones(1), np.zeros(1), np.zeros(1)
    for i in range(len(X)):
        x = X[i]
        dsymv(
            upper.ctypes, n.ctypes, one.ctypes, V.ctypes, n.ctypes,
            x.ctypes, step.ctypes, zero.ctypes, u.ctypes, step.ctypes,
        )  # fmt: skip
        alpha[0] = -0.2 / (1 + 0.2 * np.dot(x, u))
        dsyr(upper.ctypes, n.ctypes, alpha.ctypes, u.ctypes, step.ctypes, V.ctypes, n.ctypes)
    return V


def arrays():
    def ours(X, y):
        SGDLogisticRegression(0.01, "constant", standardize=False).learn_many(X, y)

    def theirs(X, y):
        model = SGDClassifier("log_loss", penalty=None, learning_rate="constant", eta0=0.01)
        model.set_params(shuffle=False).partial_fit(X, y, classes=[False, True])

    for width in WIDTHS:
        X, y = simulated.numeric(300_000, width)
        seconds = best_seconds(partial(ours, X, y), partial(theirs, X, y))
        print_ratio(f"SGD `learn_many`, {width} features", "scikit-learn", *seconds, len(y))
    X, y = simulated.numeric(100_000, 100)
    seconds = best_seconds(
        lambda: BayesianLogisticRegression().learn_many(X, y), partial(blas_loop, X)
    )
    print_ratio("Bayesian `learn_many`, 100 features", "BLAS loop", *seconds, len(y))


def main():
    print_header("Case", "Peer", "Ours, µs", "Peer, µs", "Speed-up")
    numeric_dicts()
    strings_and_sparse()
    with threadpool_limits(1):  # At this size, threads only slow BLAS down.
        arrays()


if __name__ == "__main__":
    main()
