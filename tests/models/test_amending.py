"""An amended learner is judged against one that had the new options from the start."""

import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from stream_logit import Schema
from stream_logit.features.frames import Prepared
from stream_logit.features.rereading import rereader
from stream_logit.models.amend.amended import amended
from stream_logit.models.saving import LEARNERS


def payments(size, seed, intercept=-5.0):
    """Without `review`, which is written after the label is known, it is an honest stream."""
    rng = np.random.default_rng(seed)
    x, noise, other = rng.normal(size=(3, size))
    users = rng.integers(1000, size=size)
    risks = np.random.default_rng(0).normal(size=1000)
    y = rng.random(size) < expit(intercept + x + 0.6 * other + 0.8 * risks[users])
    columns = {
        "x": 50 + 10 * x,
        "twin": 0.9 * x + 0.436 * noise,
        "other": other,
        "user": [f"u{user}" for user in users],
        "review": 0.1 + 0.8 * y + 0.1 * rng.normal(size=size),
    }
    return pl.DataFrame(columns), y


def trained(name, X, y, **options):
    model = LEARNERS[name](schema=Schema(), **options)
    model.learn_many(Prepared(X), y)
    return model


def ignoring(model, field):
    return amended(model, {}, model.schema.amended(ignore=[field]))


def scores(model, X):
    return model.score_and_learn(Prepared(X)).probabilities


def loss(model, X, y):
    places = [model.classes.index(label) for label in y.tolist()]
    return -np.log(scores(model, X)[np.arange(len(y)), places]).mean()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("field", ["review", "x", "user"])
def test_a_dropped_field_costs_no_more_than_never_having_had_it(field, seed):
    (X, y), (later, truth) = payments(40_000, seed), payments(40_000, seed + 10)
    X = X if field == "review" else X.drop("review")
    model, fresh = ignoring(trained("bayes", X, y), field), trained("bayes", X.drop(field), y)
    later = later.select(X.drop(field).columns)
    assert not [name for name in model.weights if field in name]
    assert scores(model, later)[:, 1].mean() == pytest.approx(truth.mean(), rel=0.25)
    slack = 1.04 if field == "review" else 1.01  # Beside the leak, nothing was learned of users.
    assert loss(model, later, truth) < slack * loss(fresh, later, truth)
    if field == "x":
        assert model.weights["twin"] == pytest.approx(0.9, abs=4 * model.weights_std["twin"])
        assert model.weights_std["twin"] < 0.1


@pytest.mark.parametrize(("name", "options"), [("sgd", {}), ("bayes", {"max_terms": 0})])
@pytest.mark.parametrize("field", ["review", "x"])
def test_a_learner_without_a_window_stays_calibrated(name, options, field):
    (X, y), (later, truth) = payments(40_000, 1), payments(40_000, 11)
    X = X if field == "review" else X.drop("review")
    model = ignoring(trained(name, X, y, **options), field)
    later = later.select(X.drop(field).columns)
    assert scores(model, later)[:, 1].mean() == pytest.approx(truth.mean(), rel=0.25)


def test_a_second_field_can_be_dropped_at_once_and_terms_still_grow():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 30_000))
    y = rng.random(len(a)) < expit(3 * abs(a) + b + c - 4)
    X = pl.DataFrame({"a": a, "b": b, "twin": b + 0.1 * rng.normal(size=len(a)), "leak": y + c / 9})
    model = ignoring(ignoring(trained("bayes", X[:10_000], y[:10_000]), "leak"), "b")
    assert model.weights["twin"] > 0.4
    model.learn_many(Prepared(X["a", "twin"][10_000:]), y[10_000:])
    assert any(term.startswith("a ") for term in model.terms)


@pytest.mark.parametrize("name", ["bayes-softmax", "sgd-softmax"])
def test_each_class_keeps_its_share(name):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 20_000))
    p = softmax(np.outer(x, [0, 1, 2]) + np.array([0, -1, -3]), axis=1)
    y = (rng.random((len(x), 1)) > p.cumsum(axis=1)).sum(axis=1)
    X = pl.DataFrame({"x": x + 5, "twin": x + noise / 2})
    model = ignoring(trained(name, X, y), "x")
    shares = [np.mean(y == label) for label in model.classes]
    assert scores(model, X.drop("x")).mean(axis=0) == pytest.approx(shares, rel=0.15)
    if name == "bayes-softmax":
        assert loss(model, X.drop("x"), y) < 1.02 * loss(
            trained(name, X.drop("x"), y), X.drop("x"), y
        )


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("bayes", {}, {"forgetting": None, "negative_rate": 0.5, "max_terms": 80}),
        ("bayes", {"max_terms": 0}, {"max_terms": 64, "block_size": 200}),
        ("bayes", {"max_terms": 0}, {"block_size": 2}),
        ("bayes-softmax", {}, {"forgetting": 1e-5}),
        ("sgd", {"l2": 1e-4, "batch_size": 7}, {"learning_rate": 0.01, "batch_size": 1}),
    ],
)
def test_new_options_keep_every_weight_and_its_uncertainty(name, before, after):
    X, y = payments(3000, 0, intercept=0.0)
    X = X.drop("review").with_columns(bent=pl.Series(y * 2.0 - 1) * pl.col("twin").sign())
    old = trained(name, X, y * 1 if "softmax" in name else y, **before)
    model = pickle.loads(pickle.dumps(amended(old, after, old.schema)))
    assert model.options == old.options | after
    assert (model.n_learned, model.version) == (3000, 3000)
    theirs, ours = old.weight_table(), model.weight_table()
    order = [ours.names.index(name) for name in theirs.names]
    assert ours.mean[order] == pytest.approx(theirs.mean)
    if theirs.std is not None:
        assert ours.std[order][1:] == pytest.approx(theirs.std[1:])
    model.learn_many(Prepared(X), y * 1 if "softmax" in name else y)
    assert loss(model, X, y) < loss(old, X, y) + 0.02
    assert name == "sgd" or model.max_terms == 0 or model.terms


def test_a_new_fixed_prior_gives_the_posterior_that_it_would_have_given():
    X, y = payments(300, 0, intercept=0.0)
    old, fresh = (trained("bayes", X["twin", "other"], y, prior_variance=v) for v in (1.0, 0.02))
    model = amended(old, {"prior_variance": 0.02}, old.schema)
    assert model.posterior.mean == pytest.approx(fresh.posterior.mean, abs=0.05)
    assert model.weights_std == pytest.approx(fresh.weights_std, rel=0.15)


@pytest.mark.parametrize("option", [{"fit_intercept": False}, {"prior_variance": 1.0}])
def test_a_change_that_no_evidence_survives_is_refused(option):
    old = trained("bayes", *payments(50, 0))
    with pytest.raises(ValueError, match="cannot change"):
        amended(old, option, old.schema)


SCHEMAS = st.fixed_dictionaries(
    {
        name: st.sampled_from([None, "ignore", "categorical", "text"])
        for name in ("zip", "note", "pay", "pay.fee", "when")
    }
).flatmap(
    lambda roles: st.sampled_from([[], ["zip:plan"]] if roles["zip"] != "ignore" else [[]]).map(
        lambda cross: Schema(
            cross=cross,
            **{r: [n for n in roles if roles[n] == r] for r in ("ignore", "categorical", "text")},
        )
    )
)


def raw_events(size):
    rng = np.random.default_rng(0)
    return [
        {
            "zip": int(rng.integers(1, 4)),
            "note": ["red fox", "blue fox"][i % 2],
            "plan": "ab"[i // 2 % 2],
            "pay": {"fee": int(rng.integers(1, 4))},
            "when": f"2024-01-0{1 + i % 3}",
        }
        for i in range(size)
    ]


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(st.sampled_from(["bayes", "sgd"]), SCHEMAS, SCHEMAS)
def test_no_weight_is_left_that_the_new_schema_cannot_give(name, before, after):
    events, y = raw_events(240), np.arange(240) % 5 == 0
    old, fresh = (LEARNERS[name](schema=schema) for schema in (before, after))
    for model in (old, fresh):
        model.learn_many(events, y)
    model = amended(old, {}, old.schema.replaced(**after.options()))
    names = set(model.weights) - set(getattr(model, "terms", ()))
    assert names <= set(fresh.weights)
    assert model.predict_proba_many(events)[:, 1].mean() == pytest.approx(0.2, abs=0.15)

    waiting = map(rereader(old.schema, fresh.schema), old.prepare(events).events)
    model.learn_many(Prepared([*waiting]), y)
    names = set(model.weights) - set(getattr(model, "terms", ()))
    assert all(name.endswith("(missing)") for name in names - set(fresh.weights))
