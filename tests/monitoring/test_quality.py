import numpy as np
import pytest
from sklearn import calibration, metrics

from benchmarks.drift import World
from stream_logit import BayesianLogisticRegression, BayesianSoftmaxRegression
from stream_logit.monitoring.kernels.scoring import WINDOW
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.progress import Progress
from tests.monitoring.streams import Stream, watch, watch_with_late_labels


def evaluate(model, x, labels, weights=None):
    monitor, scores = Monitor(model), model.score_and_learn(x, labels, weights)
    monitor.observe(scores)
    return monitor.snapshot(Progress("test")), scores


def test_binary_figures_match_scikit_learn():
    stream = Stream(0, length=5000)
    labels, weights = stream.labels(-1), stream.random.uniform(0.5, 3, 5000)
    snapshot, scores = evaluate(BayesianLogisticRegression(), stream.x, labels, weights)
    for quality, part in (snapshot.lifetime, slice(None)), (snapshot.recent, slice(-WINDOW, None)):
        y, p, w = labels[part], scores.probabilities[part, 1], weights[part]
        assert quality.log_loss == pytest.approx(metrics.log_loss(y, p, sample_weight=w))
        assert quality.accuracy == pytest.approx(
            metrics.accuracy_score(y, p > 0.5, sample_weight=w)
        )
        constant = np.full(len(y), np.average(y, weights=w))
        baseline = metrics.log_loss(y, constant, sample_weight=w)
        assert quality.baseline_log_loss == pytest.approx(baseline, rel=0.01)
    assert snapshot.auc == pytest.approx(metrics.roc_auc_score(y, p, sample_weight=w))


def test_calibration_matches_scikit_learn():
    stream = Stream(0, length=WINDOW)
    labels = stream.labels()
    snapshot, scores = evaluate(BayesianLogisticRegression(), stream.x, labels)
    # Bins here hold their lower edge and scikit-learn's their upper. The first score is 0.5.
    p = np.nextafter(scores.probabilities[:, 1], 1)
    observed, predicted = calibration.calibration_curve(labels, p, n_bins=10)
    for quality in snapshot.lifetime, snapshot.recent:
        assert [bin.observed for bin in quality.calibration] == pytest.approx(observed)
        assert [bin.predicted for bin in quality.calibration] == pytest.approx(predicted)


def test_multiclass_figures_leave_out_the_first_event_of_each_class():
    snapshot, scores = evaluate(BayesianSoftmaxRegression(), *World(classes=4).stream(0, 1500))
    firsts = np.unique(scores.targets, return_index=True)[1]
    y, p = np.delete(scores.targets, firsts), np.delete(scores.probabilities, firsts, axis=0)
    assert snapshot.lifetime.events == 1496
    assert snapshot.lifetime.log_loss == pytest.approx(metrics.log_loss(y, p))
    assert snapshot.lifetime.accuracy == pytest.approx(metrics.accuracy_score(y, p.argmax(axis=1)))
    assert snapshot.auc == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"))


def test_late_labels_are_judged_by_the_score_that_was_served():
    stream = Stream(0, length=3000)
    labels = stream.labels()
    monitor, served = watch_with_late_labels(stream.x, labels, 500, BayesianLogisticRegression())
    assert monitor.log_loss == pytest.approx(metrics.log_loss(labels[:2500], served))


def test_tied_scores_count_half_in_the_auc():
    stream = Stream(0, length=1000)
    labels, model = stream.labels(), BayesianLogisticRegression()
    monitor, scores = Monitor(model), model.score_and_learn(stream.x, labels)
    rounded = scores.probabilities.round(1)
    monitor.observe(scores, served=rounded)
    expected = metrics.roc_auc_score(labels, rounded[:, 1])
    assert monitor.snapshot(Progress("test")).auc == pytest.approx(expected)


def test_unlabelled_and_refused_events_are_not_judged():
    monitor = watch([{"a": 1.0}, {"a": float("inf")}], [None, True])
    assert (monitor.log_loss, monitor.accuracy, monitor.events) == (None, None, 1)
