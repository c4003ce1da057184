"""Bends and products, on streams whose true logits are known."""

import pickle
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from benchmarks.calibration import fitted, grouped, merged, streamed
from benchmarks.grid import Cell, Stream, simulate
from stream_logit import (
    BayesianLogisticRegression,
    BayesianSoftmaxRegression,
    DriftMonitor,
    load,
    merge,
)
from tests.support.simulation import fingerprint, learn_each, logistic_stream, losses


def bent(size, seed=0, intercept=0.0, classes=2):
    """A valley in age, a step in amount on the web only, and a product of two numbers."""
    rng = np.random.default_rng(seed)
    age, a, b, idle = rng.normal(size=(4, size))
    amount, channel = rng.lognormal(5, 1, size), rng.choice(["web", "app", "shop"], size)
    parts = [1.2 * abs(age) - 1, 2.0 * (amount > 300) * (channel == "web"), np.tanh(a) * np.tanh(b)]
    logits = np.column_stack(
        [np.zeros(size), *([sum(parts) + intercept] if classes == 2 else parts)]
    )
    p = softmax(logits, axis=1)
    labels = (p.cumsum(axis=1)[:, :-1] < rng.random((size, 1))).sum(axis=1)
    columns = {
        "age": 40 + 10 * age,
        "amount": amount,
        "channel": channel,
        "a": a,
        "b": b,
        "idle": idle,
    }
    return Stream(pl.DataFrame(columns), labels, np.ones(size), p, None, None)


def learner_for(classes, **options):
    return (BayesianLogisticRegression if classes == 2 else BayesianSoftmaxRegression)(**options)


def regret(model, stream):
    p = model.predict_proba_many(stream.events).to_numpy()[:, np.argsort(model.classes)]
    return (stream.probabilities * np.log(stream.probabilities / p)).sum(axis=1).mean()


@pytest.fixture(scope="module")
def taught():
    return streamed(BayesianLogisticRegression(), bent(30_000))


@pytest.mark.parametrize("way", [streamed, fitted, merged, grouped])
@pytest.mark.parametrize("classes", [2, 4])
def test_terms_take_away_most_of_a_linear_models_error(classes, way):
    stream, fresh = bent(20_000, classes=classes), bent(5000, seed=1, classes=classes)
    linear = streamed(learner_for(classes, max_terms=0), stream)
    assert linear.terms == []
    assert regret(way(learner_for(classes), stream), fresh) < regret(linear, fresh) / 4


@pytest.mark.parametrize("seed", range(3))
def test_chance_terms_do_not_pile_up_on_a_long_stream_with_rare_positives(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(800_000, 12))
    logits = -7 + 1.5 * (X[:, :3] > 0.5).sum(axis=1) + 0.3 * X[:, 3:].sum(axis=1)
    model = BayesianLogisticRegression()
    model.learn_many(X, rng.random(len(X)) < expit(logits))
    assert 3 <= len(model.terms) <= 12


def test_a_name_says_all_that_a_term_is(taught):
    def height(name, x):
        if ramp := re.fullmatch(r"(\w+) (\S+)\.\.(\S+)", name):
            start, end = float(ramp[2]), float(ramp[3])
            return np.clip((x[ramp[1]] - start) / (end - start), 0, 1)
        field, value = name.removeprefix("not ").split("=")
        return (x[field] == value) != name.startswith("not ")

    inputs = {"age", "amount", "a", "b", "idle", "channel=web", "channel=app", "channel=shop"}
    assert set(taught.weights) == inputs | set(taught.terms)
    assert any("amount" in name and "channel=web" in name for name in taught.terms)
    for x in bent(20, seed=1).events.to_dicts():
        shares, fields = taught.explain_one(x), taught.explained_fields(x)
        assert sum(shares.values()) == pytest.approx(taught.score_and_learn([x]).logits[0, 0])
        for name in taught.terms:
            z = np.prod([height(factor, x) for factor in name.split(" \N{MULTIPLICATION SIGN} ")])
            assert shares.get(name, 0) == pytest.approx(z * taught.weights[name])
            assert not z or set(fields[name]) == set(
                re.findall(r"\b(age|amount|channel|a|b|idle)\b", name)
            )


@pytest.mark.parametrize(
    "cell", [Cell(), Cell(50_000, 0.01, real_ids=30), Cell(10_000, classes=4)], ids=str
)
def test_a_linear_stream_gets_no_term_in_nine_runs_of_ten(cell):
    models = (streamed(learner_for(cell.classes), simulate(cell, seed)) for seed in range(10))
    assert sum(model.terms_changed_at > 0 for model in models) <= 1


def test_a_weight_that_flips_is_not_taken_for_a_bend():
    def terms_after_a_flip(seed):
        rng, model = np.random.default_rng(seed), BayesianLogisticRegression()
        X = rng.normal(size=(50_000, 4))
        weights = np.where(np.arange(50_000)[:, None] < 12_000, [1.2, 1, 1, 0], [-1.5, 1, 1, 0])
        model.learn_many(X, rng.logistic(size=50_000) < (X * weights).sum(axis=1) - 4.5)
        return model.terms_changed_at > 0

    assert sum(map(terms_after_a_flip, range(20))) <= 2


@pytest.mark.parametrize(("size", "intercept"), [(20_000, 0.0), (200_000, -6.0)])
def test_scores_are_calibrated_and_intervals_hold_the_truth(size, intercept):
    ratios, covered = [], []
    for seed in range(3):
        model = streamed(BayesianLogisticRegression(), bent(size, seed, intercept))
        fresh = bent(5000, seed + 10, intercept)
        scores, truth = model.score_and_learn(fresh.events), fresh.probabilities[:, 1]
        low, high = scores.intervals().T
        ratios.append(scores.probabilities[:, 1].mean() / truth.mean())
        covered.append(np.mean((low <= truth) & (truth <= high)))
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize(
    "raw", [lambda z: np.exp(2 * z), lambda z: expit(2 * z - 3)], ids=["exp", "expit"]
)
def test_a_raw_amount_or_probability_is_as_good_as_its_log(raw):
    X, y = logistic_stream(30_000, [1.5, 0.5], -2)
    straight = losses(BayesianLogisticRegression(), X, y).mean()
    X[:, 0] = raw(X[:, 0])
    assert losses(BayesianLogisticRegression(), X, y).mean() < 1.02 * straight


def test_an_interaction_after_a_million_events_is_found_and_goes_when_it_ends():
    model, rng = BayesianLogisticRegression(), np.random.default_rng(1)
    model.learn_many(*logistic_stream(1_000_000, [1.0, 0.0, 0.0]))
    X = rng.normal(size=(200_000, 3))
    model.learn_many(X, rng.random(len(X)) < expit(X[:, 0] + 2 * (X[:, 1] > 0) * (X[:, 2] > 0)))
    assert any(re.fullmatch(r"1 \S+ . 2 \S+", name) for name in model.terms)
    model.learn_many(*logistic_stream(1_000_000, [1.0, 0.0, 0.0], seed=2))
    assert model.terms == []


def test_an_effect_averages_zero_over_skewed_events():
    rng = np.random.default_rng(0)
    amount, shop = rng.lognormal(size=8000), rng.choice(["big", "small"], 8000, p=[0.9, 0.1])
    labels = rng.logistic(size=8000) < 1.5 * np.log(amount) + 2 * (shop == "small") - 3
    model = BayesianLogisticRegression()
    model.learn_many(pl.DataFrame({"amount": amount, "shop": shop}), labels)
    for name, values in [("amount", amount), ("shop", shop)]:
        assert model.effect(name, values).logit.mean() == pytest.approx(0, abs=0.1)


def test_an_effect_follows_the_true_curve(taught):
    effect = taught.effect("age")
    truth = 1.2 * abs(effect.values - 40) / 10
    truth -= 1.2 * np.sqrt(2 / np.pi)
    assert effect.logit == pytest.approx(truth, abs=0.3)
    assert np.mean((effect.low <= truth) & (truth <= effect.high)) > 0.8
    assert np.ptp(taught.effect("age", [20, 40]).logit) == pytest.approx(2.4, abs=0.3)
    assert taught.effect("age", effect.values[3]).logit == pytest.approx(effect.logit[3])
    channels = taught.effect("channel")
    assert sorted(channels.values) == ["app", "shop", "web"]
    assert taught.effect("channel", channels.values[1:]).logit == pytest.approx(channels.logit[1:])
    with pytest.raises(ValueError, match="no number or field of categories named 'size'"):
        taught.effect("size")


@pytest.mark.parametrize("classes", [2, 4])
def test_a_batch_equals_the_loop_and_a_resumed_model_an_unbroken_one(classes):
    stream = bent(4000, classes=classes)
    events, labels = stream.events.to_dicts(), stream.labels.tolist()
    looped, resumed = learner_for(classes), learner_for(classes)
    for x, y in zip(events, labels, strict=True):
        looped.predict_proba_one(x)
        looped.learn_one(x, y)
    for start in range(0, 4000, 700):
        resumed.learn_many(events[start : start + 700], labels[start : start + 700])
        resumed = pickle.loads(pickle.dumps(resumed))
    assert looped.terms
    assert (resumed.weights, resumed.weights_std) == (looped.weights, looped.weights_std)


def test_an_interrupted_search_leaves_a_batch_unlearned(monkeypatch):
    model, stream = streamed(BayesianLogisticRegression(), bent(300)), bent(5000, seed=1)
    before = fingerprint(model)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("stream_logit.models.terms.block.Block.store", interrupt)
    with pytest.raises(KeyboardInterrupt):
        streamed(model, stream)
    assert fingerprint(model) == before


def test_fit_finds_the_same_terms_in_any_order():
    stream = bent(5000)
    ours, theirs = (fitted(BayesianLogisticRegression(), s) for s in (stream, stream[::-1]))
    assert ours.terms
    assert ours.weights == pytest.approx(theirs.weights, abs=1e-4)


def test_parts_that_grew_other_terms_from_one_base_merge():
    stream, fresh = bent(24_000), bent(5000, seed=1)
    base = streamed(BayesianLogisticRegression(), stream[:3000])
    parts = [streamed(base.copy(), stream[3000 + i :: 3]) for i in range(3)]
    assert len({tuple(model.terms) for model in (base, *parts)}) == 4
    assert regret(merge(parts, base), fresh) < max(regret(part, fresh) for part in parts)


def test_a_merge_knows_the_bend_that_each_part_saw():
    rng, parts = np.random.default_rng(0), []
    for name in "ab":
        z = rng.normal(size=10_000)
        parts.append(BayesianLogisticRegression())
        parts[-1].learn_many(pl.DataFrame({name: z}), rng.logistic(size=10_000) < 2 * abs(z) - 2)
    model = merge(parts)
    for name in "ab":
        low, middle, high = model.effect(name, [-1.5, 0, 1.5]).logit
        assert (low + high) / 2 - middle == pytest.approx(3, abs=0.8)


def test_a_model_can_be_saved_without_its_recent_events(taught, tmp_path):
    taught.save(tmp_path / "whole")
    taught.save(tmp_path / "shared", events=False)
    amounts = [amount.tobytes() for amount in bent(30_000).events["amount"].to_numpy()[-200:]]
    whole, shared = ((tmp_path / name).read_bytes() for name in ("whole", "shared"))
    assert any(amount in whole for amount in amounts)
    assert not any(amount in shared for amount in amounts)
    model, fresh = load(tmp_path / "shared"), bent(5000, seed=1)
    assert model.weights == taught.weights
    assert regret(streamed(model, bent(30_000, seed=2)), fresh) < regret(taught, fresh)


@pytest.mark.parametrize("seed", range(3))
def test_parts_without_their_recent_events_merge(seed, tmp_path):
    stream, fresh, parts = bent(20_000, seed), bent(5000, seed=9), []
    for i in range(2):
        streamed(BayesianLogisticRegression(), stream[i::2]).save(tmp_path / "part", events=False)
        parts.append(load(tmp_path / "part"))
    assert regret(merge(parts), fresh) < 1.3 * max(regret(part, fresh) for part in parts)


def test_a_change_of_input_is_not_blamed_on_its_partner_in_a_term():
    monitor, stream = DriftMonitor(BayesianLogisticRegression()), bent(30_000)
    cents = pl.col("amount") * pl.when(pl.int_range(pl.len()) < 20_000).then(1).otherwise(100)
    events = stream.events.with_columns(cents)
    for start in range(0, 22_000, 500):
        monitor.learn_many(events[start : start + 500], stream.labels[start : start + 500])
    assert [(alarm.kind, alarm.feature) for alarm in monitor.alarms] == [("input_mean", "amount")]


def test_max_terms_is_a_limit_and_a_numeric_prior_is_linear():
    stream = bent(10_000)
    assert len(streamed(BayesianLogisticRegression(max_terms=2), stream).terms) == 2
    assert streamed(BayesianLogisticRegression(prior_variance=1.0), stream).terms == []
    with pytest.raises(ValueError, match="max_terms must be a whole number from 0 to 256"):
        BayesianLogisticRegression(max_terms=-1)


@pytest.mark.parametrize("seed", range(3))
def test_new_terms_raise_no_alarm(seed):
    monitor, stream = DriftMonitor(BayesianLogisticRegression()), bent(60_000, seed)
    monitor.learn_many(stream.events, stream.labels)
    assert monitor.model.terms
    assert monitor.alarms == []


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    scale=st.sampled_from([1e-200, 1e-15, 1.0, 1e30, 1e300]),
    weight=st.sampled_from([1e-9, 1.0, 1e12]),
    block_size=st.sampled_from([1, 3, 128]),
    classes=st.sampled_from([2, 4]),
    fit_intercept=st.booleans(),
)
def test_odd_streams_leave_every_score_a_probability(scale, weight, classes, **options):
    stream = bent(2500, classes=classes)
    events = stream.events.with_columns(
        age=pl.col("age") * scale,
        twin=pl.col("a"),
        leak=pl.when(pl.col("b") > 1).then(pl.Series(stream.labels)),
        shop=(pl.int_range(pl.len()) // 300).cast(str),
    )
    model = learner_for(classes, **options)
    p = model.score_and_learn(events, stream.labels, weight * stream.weights).probabilities
    assert p[1:].sum(axis=1) == pytest.approx(1)
    learn_each(model, events[:5].to_dicts(), stream.labels[:5].tolist())
    assert np.isfinite(model.weight_table().mean).all()
