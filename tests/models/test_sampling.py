"""Draws from the posterior."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from stream_logit import BayesianLogisticRegression, BayesianSoftmaxRegression
from tests.support.simulation import fingerprint, learn_each, mixed_stream

BAYESIAN = [BayesianLogisticRegression, BayesianSoftmaxRegression]


@pytest.mark.parametrize("user", ["u1", "never seen"])
def test_candidates_are_ranked_under_one_draw(user):
    rng, model = np.random.default_rng(0), BayesianLogisticRegression(seed=0)
    effects, users = 2 * rng.normal(size=5000), rng.integers(5000, size=20_000)
    is_good = rng.random(20_000) < 0.5
    events = [
        {"user": f"u{u}", "ad": "good" if good else "poor"}
        for u, good in zip(users, is_good, strict=True)
    ]
    model.learn_many(events, rng.random(20_000) < expit(effects[users] + 0.4 * is_good))
    candidates = [{"user": user, "ad": ad} for ad in ("good", "poor")]
    draws = np.array([model.sample_proba_many(candidates)[:, 1] for _ in range(300)])
    assert (draws[:, 0] > draws[:, 1]).all()
    assert logit(draws[:, 0]).std() > 0.5


@pytest.mark.parametrize("options", [{}, {"block_size": 3}, {"prior_variance": 1e-3}])
def test_each_rows_draws_follow_its_logit(options):
    model = learn_each(BayesianLogisticRegression(seed=0, **options), *mixed_stream(200))
    rows = [*mixed_stream(2, seed=1)[0], {"amount": 500, "country": "new", "extra": -30.0}, {}]
    before, (mean, variance) = fingerprint(model), model.score_and_learn(rows).logits.T
    draws = logit([model.sample_proba_many(rows)[:, 1] for _ in range(1000)])
    assert (abs(draws.mean(axis=0) - mean) < 0.12 * variance**0.5).all()
    assert draws.var(axis=0) == pytest.approx(variance, rel=0.15)
    assert fingerprint(model) == before


@pytest.mark.parametrize("learner", BAYESIAN)
def test_draws_come_back_like_probabilities(learner):
    events, labels = mixed_stream(100)
    assert learner().sample_proba_many(events).shape == (100, len(learner().classes))
    model, frame = learn_each(learner(), events, labels), pd.DataFrame(events[:3], index=[7, 8, 9])
    drawn = model.sample_proba_many(frame)
    assert (list(drawn.index), list(drawn.columns)) == ([7, 8, 9], model.classes)
    assert list(drawn.sum(axis=1)) == pytest.approx([1, 1, 1])
    assert model.sample_proba_many([]).shape == (0, 2)


@pytest.mark.parametrize("learner", BAYESIAN)
def test_a_copy_goes_on_drawing_as_a_pickle_does(learner):
    model = learn_each(learner(seed=1), *mixed_stream(20))
    first = model.sample_proba_one({})
    twins = [model.copy(), pickle.loads(pickle.dumps(model))]
    second = model.sample_proba_one({})
    assert [twin.sample_proba_one({}) for twin in twins] == [second, second] != [first, first]
