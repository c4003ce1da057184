"""Values as they come: any unit, wild, missing, nested, or without end."""

import zlib

import numpy as np
import pandas as pd
import pytest

from stream_logit import BayesianLogisticRegression, SGDLogisticRegression
from stream_logit.features import vocabulary
from tests.support.simulation import (
    LEARNERS,
    learn_each,
    linear,
    logistic_stream,
    losses,
    slope,
)

X, Y = logistic_stream(4000, [1.5, -1.0, 0.5])
every_learner = pytest.mark.parametrize("learner", LEARNERS)


@every_learner
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (1, 1e9), (-60e3, 1.7e12)])
def test_units_and_offsets_hardly_matter(learner, scale, shift):
    plain, model = losses(learner(), X, Y).mean(), learner()
    assert losses(model, X * [scale, 1, 1] + [shift, 0, 0], Y).mean() == pytest.approx(plain, 0.01)
    assert slope(model, 0) * scale == pytest.approx(1.5, abs=0.3)


@every_learner
@pytest.mark.parametrize("wild", [1e20, -1e200, 1e-200, 0.0, 1e4])
@pytest.mark.parametrize("places", [[0], [1], [2], [5], [2000], [0, 1], range(1000, 1100)])
def test_wild_values_do_not_stop_a_weight_learning(learner, wild, places):
    amounts = X * [20, 1, 1] + [100, 0, 0]
    plain, model = losses(learner(), amounts, Y), learner()
    amounts[places, 0] = wild
    spoiled = losses(model, amounts, Y)
    if len(places) <= 2:
        assert spoiled.mean() < 1.03 * plain.mean()
    assert spoiled[-1500:].mean() < 1.1 * plain[-1500:].mean()


@every_learner
@pytest.mark.parametrize("seed", range(4))
def test_a_column_that_grows_ever_faster_is_learned(learner, seed):
    rng, trend = np.random.default_rng(seed), 2 * np.linspace(0, 1, 10_000) ** 3
    y = 2 * trend - 1 + rng.logistic(size=10_000) > 0
    true_loss = np.logaddexp(0, (2 * trend - 1) * (1 - 2 * y)).mean()
    assert losses(learner(), trend[:, None], y).mean() < 1.05 * true_loss


@every_learner
def test_a_new_level_keeps_what_was_learned_at_the_old_one(learner):
    rng = np.random.default_rng(0)
    price = np.where(np.arange(20_000) < 19_000, 100, 120) + 0.5 * rng.normal(size=20_000)
    model = learner()
    model.learn_many(price[:, None], (price - 100) / 10 + rng.logistic(size=20_000) > 0)
    predicted = [model.predict_proba_one({0: level})[True] for level in (100, 120)]
    assert predicted == pytest.approx([0.5, 0.88], abs=0.06)


def test_a_long_tail_comes_to_count_in_full():
    rng = np.random.default_rng(0)
    amount, model = rng.lognormal(0, 2, 50_000), BayesianLogisticRegression()
    model.learn_many(amount[:, None], 0.02 * amount - 2 + rng.logistic(size=50_000) > 0)
    assert abs(model.weights[0] - 0.02) < 2 * model.weights_std[0]


def test_keys_of_any_type_get_lasting_names():
    model = SGDLogisticRegression()
    model.learn_one({("a", np.int64(1)): 1, frozenset("cb"): 1, np.int8(3): 1}, True)
    model.learn_one({("a", 1): 1, "b.c": 1, 3: 1}, True)
    assert set(model.weights) == {"a.1", "b.c", 3}


@pytest.mark.parametrize(
    ("learned", "scored", "cause"),
    [
        ({"a": 1}, X, "by name"),
        ({"a": 1}, [[1.0], [2.0]], "by name"),
        ({0: 1, 1: "x"}, pd.DataFrame({"a": [1.0]}), "by number"),
    ],
)
def test_arrays_and_frames_cannot_stand_in_for_each_other(learned, scored, cause):
    with pytest.raises(ValueError, match=cause):
        learn_each(SGDLogisticRegression(), [learned], [True]).predict_many(scored)


def test_an_array_is_scored_although_its_first_column_was_always_missing():
    holes, model = X * [np.nan, 1, 1], SGDLogisticRegression()
    model.learn_many(holes, Y)
    assert (model.predict_many(holes) == Y).mean() > 0.6


@every_learner
def test_near_twin_timestamps_leave_the_other_features_learnable(learner):
    times = 1.7e12 + 1000.0 * np.arange(len(X))
    twins = np.column_stack([X, times, times + np.arange(len(X)) % 7])
    model = learner()
    assert losses(model, twins, Y).mean() < 1.03 * losses(learner(), X, Y).mean()
    std = model.weight_table().std
    assert std is None or (std > 0).all()


def test_twin_timestamps_keep_variances_positive_under_a_plain_prior():
    times = 1.7e12 + 1000.0 * np.arange(len(X))
    model = BayesianLogisticRegression(prior_variance=1.0)
    model.learn_many(np.column_stack([X, times, times + np.arange(len(X)) % 7]), Y)
    assert all(0 < std <= 1.001 for std in model.weights_std.values())


@pytest.mark.parametrize(
    "model", [BayesianLogisticRegression(1.0), SGDLogisticRegression(standardize=False)]
)
def test_learners_of_unscaled_values_refuse_absurd_ones(model):
    with pytest.raises(ValueError, match=r"'amount' is 1e\+20"):
        model.learn_one({"amount": 1e20}, True)


@every_learner
def test_a_constant_that_changes_gives_no_certainty(learner):
    model = learn_each(learner(), [{"fee": 0.1}] * 1000, np.arange(1000) % 3 == 0)
    assert all(0.01 < p < 0.99 for p in model.predict_proba_one({"fee": 0.2}).values())


@every_learner
@pytest.mark.parametrize("absent_share", [0.1, 0.9])
def test_an_absent_key_means_zero(learner, absent_share):
    holes = np.where(np.random.default_rng(1).random(X.shape) < absent_share, 0, X + 3)[:500]
    holes[0] = 1
    sparse = [{i: value for i, value in enumerate(row) if value} for row in holes]
    dense = learner()
    dense.learn_many(holes, Y[:500])
    weights = learn_each(learner(), sparse, Y[:500]).weight_table().mean
    np.testing.assert_allclose(weights, dense.weight_table().mean, rtol=1e-9)


@every_learner
def test_a_timestamp_that_appears_late_is_learned(learner):
    events = [{"b": b} | ({"t": 1.7e9 + a} if i > 500 else {}) for i, (a, b, _) in enumerate(X)]
    model = learn_each(linear(learner), events, Y)
    assert slope(model, "t") == pytest.approx(1.45, abs=0.3)


def test_a_missing_number_is_not_zero_and_tells_something():
    rng = np.random.default_rng(0)
    is_missing = rng.random(len(X)) < np.where(Y, 0.4, 0.1)
    events = [
        {"age": None if gone else 40 + a} for gone, a in zip(is_missing, X[:, 0], strict=True)
    ]
    model = learn_each(BayesianLogisticRegression(), events, Y)
    assert model.predict_proba_one({"age": None})[True] == pytest.approx(0.8, abs=0.04)
    assert model.predict_proba_one({"age": np.nan}) == model.predict_proba_one({"age": None})
    assert model.predict_proba_one({})[True] < 0.01


def test_names_of_strings_lists_and_nested_objects():
    model = SGDLogisticRegression(1.0, "constant", standardize=False)
    x = {"user": {"home": {"country": "NO"}, "age": 3}, "tags": ["a", "b", "a"], "on": True}
    model.learn_one(x | {"nothing": None, "empty": []}, True)
    assert model.weights == {
        "user.home.country=NO": 0.5,
        "user.age": 1.5,
        "tags=a": 1.0,
        "tags=b": 0.5,
        "on": 0.5,
    }


@every_learner
def test_past_the_named_columns_memory_levels_off_and_learning_goes_on(learner, monkeypatch):
    monkeypatch.setattr(vocabulary, "NAMED_COLUMNS", 100)
    monkeypatch.setattr(vocabulary, "SHARED_COLUMNS", 500)
    model = learn_each(learner(), [{"id": f"u{i}"} for i in range(4000)], Y)
    assert len(model.weight_table().names) <= 601

    late = [{"id": f"v{i}", "plan": "gold" if y else "free", "x": X[i, 0]} for i, y in enumerate(Y)]
    learn_each(model, late, Y)
    assert model.predict_proba_one({"plan": "gold"})[True] > 0.8
    assert slope(model, "x") > 0


def test_the_column_of_an_overlong_name_is_the_same_in_every_process():
    model = BayesianLogisticRegression()
    model.learn_one({"text": "x" * 300}, True)
    assert list(model.weights) == [f"(shared {zlib.crc32(b'text=' + b'x' * 300) % 2**18})"]


def test_numbers_win_a_place_in_the_block_from_rare_categories():
    model = learn_each(BayesianLogisticRegression(), [{"id": f"u{i}"} for i in range(300)], Y[:300])
    model.learn_many(X[:100], Y[:100])
    assert len(model.posterior.names) == 129
    assert {0, 1, 2} < set(model.posterior.names)
