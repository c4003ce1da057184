"""A slice of the calibration benchmark, and raw streams that once misled the learners."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmarks.calibration import Trial, fitted, grouped, judge, merged, streamed, worst_excess
from benchmarks.grid import SIGNALS, Cell, simulate
from stream_logit import (
    BayesianLogisticRegression,
    BayesianSoftmaxRegression,
    DriftMonitor,
    SGDLogisticRegression,
    merge,
)
from stream_logit.models.merge.absorbing import absorb
from stream_logit.models.merge.evidence import evidence_since
from tests.support.simulation import learn_each, logistic_stream, losses, raw_payments


def one_by_one(model, stream):
    for x, y, w in zip(
        stream.events.to_dicts(), stream.labels.tolist(), stream.weights, strict=True
    ):
        model.learn_one(x, y, w)
    return model


@pytest.mark.parametrize(
    ("cell", "way", "seeds"),
    [
        (Cell(10_000, unique_ids=3), one_by_one, 10),
        (Cell(100_000, 0.007, idle_ids=20_000), streamed, 10),
        (Cell(50_000, 0.02, real_ids=1_000), streamed, 10),
        (Cell(50_000, 0.02, signal=3.0, long_tail=True, clock=True), streamed, 10),
        (Cell(5_000, signal=3.0, noise=300), streamed, 10),
        (Cell(500_000, 0.009, weights="negatives"), streamed, 10),
        (Cell(30_000, 0.05, unique_ids=1, idle_ids=2_000), fitted, 10),
        (Cell(60_000, 0.007, real_ids=3_000), fitted, 6),
        (Cell(30_000, 0.05, unique_ids=1, idle_ids=2_000), merged, 10),
        (Cell(30_000, 0.05, unique_ids=1, idle_ids=2_000), grouped, 10),
        (Cell(10_000, classes=20, idle_ids=200), streamed, 3),
        (Cell(8_000, classes=100, clock=True), streamed, 1),
        (Cell(10_000, classes=5, real_ids=50), fitted, 4),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_cell_of_the_grid_holds(cell, way, seeds):
    verdict = judge(cell, way, range(seeds))
    assert not verdict.misses, verdict


@pytest.mark.parametrize(
    "cell", [Cell(100_000, 0.007, clock=True), Cell(30_000, 0.02, noise=300)], ids=str
)
def test_no_learner_ends_worse_than_the_base_rate(cell):
    assert max(worst_excess(cell, range(6 if cell.clock else 2)).values()) < 3


def test_a_unique_id_leaves_an_interval_as_it_was():
    X, y = logistic_stream(3000, [1.5], -1)
    bare = [{"amount": amount} for amount in X[:, 0]]
    with_ids = [x | {"request": f"r{i}"} for i, x in enumerate(bare)]
    intervals = [
        learn_each(BayesianLogisticRegression(), events, y).predict_interval_one(x)
        for events, x in [(bare, {"amount": 0.0}), (with_ids, {"amount": 0.0, "request": "new"})]
    ]
    assert intervals[1] == pytest.approx(intervals[0], abs=0.01)


def test_raw_payments_score_as_if_their_useless_fields_were_ignored():
    events, labels, truth = raw_payments(100_000)
    frame = pl.DataFrame(events).drop("time").with_columns(time=30.0 * pl.int_range(pl.len()))
    scores = BayesianLogisticRegression().score_and_learn(frame, labels)
    p, (low, high) = scores.probabilities[:, 1], scores.intervals().T
    assert ((low <= p) & (p <= high)).all()
    assert p[50_000:].mean() == pytest.approx(truth[50_000:].mean(), rel=0.1)
    raw, bare = (
        losses(BayesianLogisticRegression(), table, labels).mean()
        for table in (frame, frame.drop("request", "user", "time"))
    )
    assert raw < 1.01 * bare


def test_ids_that_share_weights_leave_the_scores_as_they_were():
    stream = simulate(Cell(300_000, 0.002, unique_ids=3), seed=0)
    raw, bare = (
        BayesianLogisticRegression().score_and_learn(events, stream.labels).probabilities[:, 1]
        for events in (stream.events, stream.events.select(SIGNALS))
    )
    assert raw[240_000:].mean() == pytest.approx(bare[240_000:].mean(), rel=0.05)


@pytest.mark.parametrize("intercept", [0, -5])
def test_an_embedding_that_is_wider_than_the_block_is_learned(intercept):
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(15_000, 5))
    X = factors @ rng.normal(size=(5, 500)) + 0.3 * rng.normal(size=(15_000, 500))
    truth = expit(factors.sum(axis=1) + intercept)
    y = rng.random(15_000) < truth
    least = -np.log(np.where(y, truth, 1 - truth)).mean()
    assert losses(BayesianLogisticRegression(), X, y).mean() < least + 0.03


def test_ids_do_no_harm_when_they_are_forgotten_before_they_repeat():
    stream = simulate(Cell(60_000, idle_ids=3000, real_ids=3000), seed=0)
    raw, bare = (
        losses(BayesianLogisticRegression(forgetting=1e-3), events, stream.labels).mean()
        for events in (stream.events, stream.events.select(SIGNALS))
    )
    assert raw < 1.01 * bare


def test_a_field_that_comes_late_earns_its_prior():
    model, rng = BayesianLogisticRegression(), np.random.default_rng(0)
    model.learn_many(*logistic_stream(500_000, [1.0]))
    effects, shops = 2 * rng.normal(size=2000), rng.integers(2000, size=80_000)
    y = rng.random(80_000) < expit(effects[shops])
    model.learn_many(pl.DataFrame({"shop": shops.astype(str)}), y)
    assert 2 < model.score_and_learn([{"shop": "new"}]).logits[0, 1] < 6


def test_an_idle_weight_among_many_is_learned_once_it_matters():
    model, idle = BayesianLogisticRegression(), np.zeros(99)
    model.learn_many(*logistic_stream(200_000, [1.0, *idle]))
    model.learn_many(*logistic_stream(40_000, [1.0, 1.0, *idle[1:]], seed=1))
    assert model.weights[1] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("way", [streamed, fitted])
def test_thinned_negatives_do_no_worse_than_a_weighted_batch_fit(way):
    stream = simulate(Cell(400_000, 0.009, real_ids=500, weights="negatives"), seed=0)
    fresh = simulate(Cell(400_000, 0.009, real_ids=500), seed=0)[-100_000:]
    stream = stream[: len(stream.labels) // 2]

    def loss(p):
        return -(fresh.probabilities * np.log(p)).sum(axis=1).mean()

    table = pl.concat([stream.events, fresh.events]).to_dummies("user").to_numpy().astype("f4")
    table[:, :3] = (table[:, :3] - table[:, :3].mean(axis=0)) / table[:, :3].std(axis=0)
    batch = LogisticRegression(max_iter=1000)
    batch.fit(table[: len(stream.labels)], stream.labels, stream.weights)
    weighted = way(BayesianLogisticRegression(), stream).predict_proba_many(fresh.events).to_numpy()
    stream.weights[:] = 1
    told = way(BayesianLogisticRegression(negative_rate=0.01), stream)
    told = told.predict_proba_many(fresh.events).to_numpy()
    assert loss(weighted) < loss(batch.predict_proba(table[len(stream.labels) :]))
    assert loss(weighted) == pytest.approx(loss(told), rel=0.01)
    assert told[:, 1].mean() == pytest.approx(0.009, rel=0.1)


@pytest.mark.parametrize("way", [streamed, fitted])
@pytest.mark.parametrize("learner", [BayesianLogisticRegression, SGDLogisticRegression])
def test_negative_rate_gives_the_whole_streams_probabilities(learner, way):
    whole = simulate(Cell(500_000, 0.01), seed=0)
    kept = whole[(whole.labels == 1) | (np.arange(500_000) % 50 == 0)]
    model = way(learner(negative_rate=0.02), kept)
    p = model.predict_proba_many(whole.events[:20_000]).to_numpy()[:, 1]
    assert np.median(p / whole.probabilities[:20_000, 1]) == pytest.approx(1, abs=0.1)
    assert model.score_and_learn([{}, {}], [0, 1]).weights.tolist() == [50, 1]


def test_a_thinned_stream_raises_no_alarm():
    whole = simulate(Cell(500_000, 0.01), seed=1)
    kept = whole[(whole.labels == 1) | (np.arange(500_000) % 50 == 0)]
    assert (
        one_by_one(DriftMonitor(BayesianLogisticRegression(negative_rate=0.02)), kept).alarms == []
    )


@pytest.mark.parametrize("weights", ["equal", "amounts"])
def test_heavy_events_do_not_make_an_idle_id_matter(weights):
    stream = simulate(Cell(50_000, 0.007, idle_ids=3000), seed=0)
    amounts = np.random.default_rng(0).lognormal(3.5, 1.2, 50_000)
    stream.weights[:] = 10 if weights == "equal" else amounts
    bare = replace(stream, events=stream.events.select(SIGNALS))
    raw, bare = (Trial.run(BayesianLogisticRegression(), s).losses.mean() for s in (stream, bare))
    assert raw < 1.05 * bare


def test_weights_may_be_the_counts_of_a_table():
    rng = np.random.default_rng(0)
    rates, views = expit(rng.normal(-3, 1, 50)), rng.integers(2000, 5000, 50)
    ads, clicks = [{"ad": str(i)} for i in range(50)], rng.binomial(views, rates)
    model = BayesianLogisticRegression().fit(
        ads * 2, [1] * 50 + [0] * 50, [*clicks, *views - clicks]
    )
    assert np.median(abs(model.predict_proba_many(ads)[:, 1] / rates - 1)) < 0.1


def test_two_positives_do_not_condemn_a_user_in_the_block():
    for seed in range(6):
        stream = simulate(Cell(60_000, 0.007, idle_ids=3000), seed)
        weights = streamed(BayesianLogisticRegression(), stream).weights
        assert max(weight for name, weight in weights.items() if "session" in name) < 2


def test_equal_weights_count_as_repeats():
    stream = simulate(Cell(5000), seed=0)
    once = Trial.run(BayesianLogisticRegression(), stream).model
    stream.weights[:] = 4
    heavy = Trial.run(BayesianLogisticRegression(), stream).model
    assert heavy.weights_std["x0"] == pytest.approx(once.weights_std["x0"] / 2, rel=0.1)


def categories_stream(size, classes, categories, seed):
    """Half of the labels follow the category. Classes have frequencies like Zipf's."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, classes + 1) if classes > 20 else np.ones(classes)
    favourites, others = (
        rng.choice(classes, n, p=shares / shares.sum()) for n in (categories, size)
    )
    chosen = rng.integers(categories, size=size)
    labels = np.where(rng.random(size) < 0.5, favourites[chosen], others)
    return pl.DataFrame({"c": chosen.astype(str)}), labels


def test_a_softmax_of_20_classes_beats_guessing_on_every_seed():
    streams = (categories_stream(3000, 20, 200, seed) for seed in range(20))
    assert max(losses(BayesianSoftmaxRegression(), *s)[-1000:].mean() for s in streams) < 2.45


@pytest.mark.parametrize("classes", [30, 300])
def test_one_part_that_adds_classes_merges_to_itself(classes):
    events, labels = categories_stream(5000, classes, 50, seed=0)
    alone, shared = BayesianSoftmaxRegression(), BayesianSoftmaxRegression()
    for start in (2**power for power in range(12)):
        rows = slice(start - 1, 2 * start - 1)
        part = shared.copy()
        part.learn_many(events[rows], labels[rows])
        assert merge([part], shared).weights == part.weights
        absorb(shared, evidence_since(shared, part))
        alone.learn_many(events[rows], labels[rows])
    ours, theirs = (losses(model, events[4095:], labels[4095:]).mean() for model in (shared, alone))
    assert ours < 1.02 * theirs
