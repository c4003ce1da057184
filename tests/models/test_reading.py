"""The compiled reader of events, against a slow and obvious one."""

import collections
import enum
import math
import sys
import types
import zlib
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_logit import BayesianLogisticRegression, SGDLogisticRegression, load
from tests.support.simulation import fingerprint, learn_each


def amounts_of(x, prefix=None):
    amounts = collections.Counter()
    for key, value in x.items():
        name = key if prefix is None else f"{prefix}.{key}"
        if isinstance(value, dict):
            amounts.update(amounts_of(value, name))
        elif isinstance(value, str | list | tuple):
            amounts.update(
                f"{name}={item}" for item in ([value] if isinstance(value, str) else value)
            )
        elif value is not None:
            amounts[name] += value
    shared = collections.Counter()
    for name, amount in amounts.items():
        if prefix is None and isinstance(name, str) and len(name) > 256:
            name = f"(shared {zlib.crc32(name.encode(errors='surrogatepass')) % 2**18})"
        shared[name] += amount
    return dict(shared)


def read(x):
    """One step of 2 · ½ from zero makes each weight equal to its feature."""
    model = SGDLogisticRegression(2.0, "constant", standardize=False)
    model.learn_one(x, True)
    return model.weights


words = st.one_of(
    st.text("ab=.1", max_size=3),
    st.text(st.characters(), max_size=12),
    st.sampled_from(["\0", "\ud800", "é" * 250, "é" * 257, "x" * 9000, "-1", "eight_ch"]),
)
keys = words | st.integers(-2, 12) | st.sampled_from([-(2**63), 2**63, -(10**30)])
scalars = st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from([0.5, -1.0]) | words
values = st.recursive(
    scalars | st.lists(words, max_size=5) | st.tuples(words),
    lambda inner: st.dictionaries(keys, inner, max_size=4),
    max_leaves=8,
)
events = st.dictionaries(keys, values, max_size=12)
quick = settings(derandomize=True, max_examples=200, deadline=None)


@quick
@given(events)
def test_an_event_is_read_as_the_manual_says(x):
    assert read(x) == amounts_of(x)


@settings(quick, max_examples=60)
@given(stream=st.lists(events, min_size=1, max_size=12))
def test_batches_key_order_and_saving_change_nothing(tmp_path_factory, stream):
    labels = [i % 2 for i in range(2 * len(stream))]
    looped = learn_each(BayesianLogisticRegression(), stream * 2, labels)
    batched, path = BayesianLogisticRegression(), tmp_path_factory.mktemp("saved") / "model"
    batched.learn_many([dict(reversed(x.items())) for x in stream], labels[: len(stream)])
    batched.save(path)
    batched = load(path)
    batched.learn_many(stream, labels[len(stream) :])
    assert fingerprint(batched) == fingerprint(looped)


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_a_long_frame_of_few_distinct_strings_is_read_as_its_dicts(kind):
    rng, size = np.random.default_rng(0), 3000
    cells = np.array([None, "", "a", "é" * 300, *map(str, range(200))], object)
    frame = pl.DataFrame(
        {
            "often": pl.Series(rng.choice(cells[:5], size).tolist(), dtype=kind),
            "seldom": pl.Series(rng.choice(cells, size).tolist(), dtype=kind),
            "once": [f"id{i}" for i in range(size)],
            "often=a": rng.normal(size=size),
            "bag": [["x", "y"][: i % 3] for i in range(size)],
        }
    )
    labels = rng.choice([0, 1, np.nan], size)
    models = BayesianLogisticRegression(), BayesianLogisticRegression()
    scores = [
        m.score_and_learn(X, labels) for m, X in zip(models, [frame, frame.to_dicts()], strict=True)
    ]
    assert np.array_equal(scores[0].probabilities, scores[1].probabilities)
    assert fingerprint(models[0]) == fingerprint(models[1])


class Plan(str, enum.Enum):  # noqa: UP042 (its `str` is "Plan.GOLD")
    GOLD = "gold"


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ({"n": np.float32(2), "m": np.uint64(3), "on": np.True_}, {"n": 2, "m": 3, "on": 1}),
        ({"n": Decimal("2.5"), "m": Fraction(1, 2), "gone": pd.NA}, {"n": 2.5, "m": 0.5}),
        ({"plan": Plan.GOLD, np.str_("c"): np.str_("x")}, {"plan=gold": 1, "c=x": 1}),
        ({"w": {"a"}, "v": np.array(["a", "a"]), "u": ["a", None]}, {"w=a": 1, "v=a": 2, "u=a": 1}),
        ({Plan.GOLD: np.array(2.0), "a": np.ma.masked, "b": Decimal("sNaN")}, {"gold": 2}),
        (collections.Counter("aab"), {"a": 2, "b": 1}),
        (types.MappingProxyType({"a": types.MappingProxyType({1: 2})}), {"a.1": 2}),
        ({(1, 2): 1, "1.2": 2, 1: {2: 4}, "1": 8}, {"1.2": 7, "1": 8}),
    ],
)
def test_rarer_types_mean_the_same(x, expected):
    assert read(x) == expected


def test_an_event_of_very_many_new_names_gets_them_in_order():
    names = np.random.default_rng(0).permutation(100_000).tolist()
    assert list(read(dict.fromkeys(names, 1.0))) == sorted(names)


def test_an_event_whose_names_would_not_fit_in_memory_is_refused():
    model = BayesianLogisticRegression()
    with pytest.raises(ValueError, match="64 MB"):
        model.learn_one({"k" * 2**20: ["word"] * 10**6}, True)
    assert not model.weights


def test_reading_leaves_reference_counts_alone():
    model, word, number = BayesianLogisticRegression(), "".join(["wo", "rd"]), float("1234.5")
    x = {word: number, "nested": {word: word}, "bag": [word], 7: None}
    before = [sys.getrefcount(part) for part in (x, word, number)]
    for _ in range(100):
        model.learn_one(x, True)
        model.predict_proba_many([x])
    assert [sys.getrefcount(part) for part in (x, word, number)] == before


def test_threads_may_score_events_that_make_the_scratch_space_grow():
    model = learn_each(BayesianLogisticRegression(), [{"a": 1.0}, {"a": -1.0}] * 9, [1, 0] * 9)
    events = [{"a": size % 3, "bag": [f"w{i}" for i in range(size)]} for size in range(0, 3000, 20)]
    twin = model.copy()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.predict_proba_one, events)) == [
            twin.predict_proba_one(x) for x in events
        ]


def test_an_interrupted_batch_leaves_the_model_as_it_was():
    class Interrupting(dict):
        def items(self):
            raise KeyboardInterrupt

    model = learn_each(BayesianLogisticRegression(), [{"a": math.pi}], [True])
    before = fingerprint(model)
    with pytest.raises(KeyboardInterrupt):
        model.learn_many([{"new": "name"}, Interrupting()], [True, False])
    assert fingerprint(model) == before


def test_a_new_number_that_must_share_is_scored_alike_alone_and_in_a_batch():
    first, second = {"a": 1}, {"k" * 300: 20}
    alone = learn_each(BayesianLogisticRegression(), [first], [1]).predict_proba_one(second)
    scores = BayesianLogisticRegression().score_and_learn([first, second], [1, 1])
    assert scores.probabilities[1, 1] == pytest.approx(alone[True])


def test_an_array_of_objects_is_read_cell_by_cell():
    rows = [[1.5, "a", None], [2, "b", 3]]
    expected = learn_each(SGDLogisticRegression(), [dict(enumerate(row)) for row in rows], [1, 0])
    hidden = np.ma.masked_equal(np.array([[1.5, "a", 9], [2, "b", 3]], object), 9)
    for batch in (rows, np.array(rows, object), hidden):
        model = SGDLogisticRegression()
        model.learn_many(batch, [1, 0])
        assert model.weights == expected.weights
