"""No interrupt, option or thread leaves a learner broken."""

import collections
import contextlib
import itertools
import signal
import sys
import threading
import traceback

import numpy as np
import pytest

from stream_logit import BayesianLogisticRegression, BayesianSoftmaxRegression, load, merge
from tests.support.simulation import LEARNERS, fingerprint, learn_each, logistic_stream

EVENTS = [{"n": float(i), "c": f"c{i}"} for i in range(16)]
WIDE = {"n": 1.0, "odd": {"a", "b"}} | {f"new{i}": 1.0 if i % 2 else "x" for i in range(200)}

# Python drops an interrupt that lands while it closes a generator.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def taught(learner):
    """Its arrays are full, so that a new name or a 17th class makes them grow."""
    return learn_each(learner(), EVENTS, labels(learner, range(16)))


def labels(learner, numbers):
    return [n if learner.multiclass else n % 2 for n in numbers]


def is_stopped(action, calls, error):
    """Raise as Python enters or leaves a function for the given time."""
    counter = itertools.count()

    def stop(frame, event, _):
        is_ours = "stream_logit" in frame.f_globals.get("__name__", "")
        if is_ours and event in ("call", "return") and next(counter) == calls:
            raise error

    sys.setprofile(stop)
    try:
        action()
    except error:
        pass
    finally:
        sys.setprofile(None)
    return next(counter) > calls


def places(action):
    """The first and the last time that `is_stopped` would meet each line, from each caller."""
    times = collections.defaultdict(list)
    counter = itertools.count()

    def note(frame, event, _):
        if "stream_logit" in frame.f_globals.get("__name__", "") and event in ("call", "return"):
            stack = ((f.f_code, line) for f, line in traceback.walk_stack(frame))
            times[event, *itertools.islice(stack, 2)].append(next(counter))

    sys.setprofile(note)
    action()
    sys.setprofile(None)
    return {seen[end] for seen in times.values() for end in (0, -1)}


ACTIONS = {
    "learn_one": lambda model: model.learn_one({"n": 2.0, "c": "z"}, *labels(model, [16])),
    "learn_one, wide": lambda model: model.learn_one(dict([*WIDE.items()][:20]), 1),
    "learn_many": lambda model: model.learn_many(np.ones((20, 2)), labels(model, range(20))),
}


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("action", ACTIONS.values(), ids=ACTIONS)
@pytest.mark.parametrize("learner", LEARNERS)
def test_an_interrupt_at_any_call_leaves_the_model_whole(learner, action, error):
    before, after = taught(learner), taught(learner)
    action(after)
    futures = {fingerprint(model): fingerprint(goes_on(model.copy())) for model in (before, after)}
    for calls in itertools.count(0, 1 if error is KeyboardInterrupt else 7):
        model = before.copy()
        if not is_stopped(lambda model=model: action(model), calls, error):
            break
        learned = model.n_learned
        assert model.classes == (before if learned == 16 else after).classes
        assert (
            fingerprint(goes_on(model)) == futures[fingerprint(before if learned == 16 else after)]
        )
    assert calls > 20


def goes_on(model):
    model.learn_one({"n": 3.0, "other": "name"}, *labels(model, [31]))
    return model


@pytest.mark.parametrize("learner", [BayesianLogisticRegression, BayesianSoftmaxRegression])
def test_an_interrupted_merge_or_load_changes_nothing(learner, tmp_path):
    base = taught(learner)
    parts = [goes_on(base.copy()), learn_each(base.copy(), [{"m": 1.0}], labels(base, [17]))]
    base.save(tmp_path / "model")
    for action in (lambda: merge(parts, base), lambda: load(tmp_path / "model")):
        expected = [fingerprint(model) for model in (action(), base, *parts)]
        assert sum(is_stopped(action, calls, KeyboardInterrupt) for calls in places(action)) > 20
        assert [fingerprint(model) for model in (action(), base, *parts)] == expected


@pytest.mark.parametrize("max_terms", [0, 64])
@pytest.mark.parametrize("seconds", [0.005, 0.02, 0.05])
def test_a_signal_during_a_long_batch_finds_all_rows_learned_or_none(seconds, max_terms):
    X, y = logistic_stream(200_000, np.ones(10))
    blank, whole, model = (BayesianLogisticRegression(max_terms=max_terms) for _ in range(3))
    whole.learn_many(X, y)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        model.learn_many(X, y)
        signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)
    assert fingerprint(model) in {fingerprint(blank), fingerprint(whole)}


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_option_cannot_be_set_later(learner):
    model = taught(learner)
    for name, value in model.options.items():
        with pytest.raises(AttributeError, match=f"{name} is fixed"):
            setattr(model, name, value)


@pytest.mark.parametrize("learner", LEARNERS)
def test_threads_may_predict_while_another_learns(learner):
    events = [{f"n{i % 150}": float(i), "c": f"c{i}"} for i in range(1500)]
    y = labels(learner, [i // 30 for i in range(1500)])
    model, is_done, totals = taught(learner), threading.Event(), []

    def predict(score):
        while not is_done.is_set():
            totals.append(score())

    scores = [
        lambda: sum(model.predict_proba_one(WIDE).values()),
        lambda: model.predict_proba_many(events[:50])[0].sum(),
        lambda: float(np.isfinite(model.weight_table().mean).all()),
    ]
    threads = [threading.Thread(target=predict, args=[score]) for score in scores]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    for thread in threads:
        thread.start()
    try:
        for start in range(0, 1500, 100):
            learn_each(model, events[start : start + 50], y[start : start + 50])
            model.learn_many(events[start + 50 : start + 100], y[start + 50 : start + 100])
    finally:
        is_done.set()
        for thread in threads:
            thread.join()
        sys.setswitchinterval(interval)
    assert totals == pytest.approx([1] * max(len(totals), 1))
    assert fingerprint(model) == fingerprint(learn_each(taught(learner), events, y))
