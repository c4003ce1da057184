import pickle

import pytest
from river import checks, datasets, evaluate, linear_model, metrics

from stream_logit import BayesianLogisticRegression, DriftMonitor
from tests.monitoring.streams import LEARNERS, Stream


def changing_stream():
    stream = Stream(0, length=4000, change=3000)
    return stream.frame().to_dicts(), stream.labels_after_moving(3, 2).tolist()


@pytest.mark.parametrize("learner", LEARNERS)
def test_one_at_a_time_equals_a_batch_and_the_bare_model(learner):
    events, labels = changing_stream()
    weights = [i % 3 for i in range(len(events))]
    bare, batched, single = learner(), DriftMonitor(learner()), DriftMonitor(learner())
    bare.learn_many(events, labels, weights)
    batched.learn_many(events, labels, weights)
    detected_at = []
    for i, event in enumerate(zip(events, labels, weights, strict=True)):
        single.learn_one(*event)
        if single.drift_detected:
            detected_at.append(single.model.n_learned)
        if i % 1111 == 0:
            single = pickle.loads(pickle.dumps(single))

    (alarm,) = batched.alarms
    assert batched.drift_detected
    assert (alarm.feature, [alarm.event]) == ("x3", detected_at)
    assert single.alarms[0].shift == pytest.approx(alarm.shift)
    assert single.predict_proba_one(events[0]) == bare.predict_proba_one(events[0])
    assert (batched.predict_proba_many(events) == bare.predict_proba_many(events)).all()
    assert list(batched.predict_many(events)) == list(bare.predict_many(events))


def test_a_refused_event_changes_nothing():
    monitor = DriftMonitor(BayesianLogisticRegression())
    monitor.learn_one({"a": 1}, True)
    before = pickle.dumps(monitor)
    with pytest.raises(ValueError, match="maybe"):
        monitor.learn_one({"a": 1}, "maybe")
    with pytest.raises(ValueError, match="row 1"):
        monitor.learn_many([{"a": 1}, {"a": float("inf")}], [True, False])
    assert pickle.dumps(monitor) == before


def test_fit_and_clone_start_afresh():
    monitor = DriftMonitor(BayesianLogisticRegression(), reference="pinned")
    monitor.learn_many(*changing_stream())
    clone = monitor.clone()
    assert monitor.alarms
    assert (clone.alarms, clone.model.n_learned, clone.reference) == ([], 0, "pinned")
    monitor.fit(*changing_stream())
    assert monitor.alarms == []
    assert monitor.kl_divergence == pytest.approx(0, abs=1e-9)


def test_it_scores_like_its_model_in_rivers_evaluation():
    watched, bare = (
        evaluate.progressive_val_score(datasets.Phishing(), model, metrics.LogLoss()).get()
        for model in (DriftMonitor(BayesianLogisticRegression()), BayesianLogisticRegression())
    )
    assert watched == bare


def test_it_passes_rivers_checks():
    checks.check_estimator(DriftMonitor(BayesianLogisticRegression()))


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="LogisticRegression"):
        DriftMonitor(linear_model.LogisticRegression())
