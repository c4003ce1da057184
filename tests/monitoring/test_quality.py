import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics

from benchmarks.drift import World
from stream_logit import BayesianLogisticRegression, BayesianSoftmaxRegression
from stream_logit.features.rows import Rows
from stream_logit.models.scores import Scores
from stream_logit.monitoring.monitor import Monitor
from stream_logit.monitoring.quality import Quality
from stream_logit.monitoring.scorecard import Scorecard
from stream_logit.persistence import archive
from tests.monitoring.streams import Stream, watch, watch_with_late_labels


def draw(size, intercept, seed=0):
    """Labels, their true probabilities, and those of a model with noise in its logit."""
    random = np.random.default_rng(seed)
    logit = intercept + 1.3 * random.normal(size=size)
    y = (random.logistic(size=size) < logit).astype(np.int32)
    return y, expit(logit), expit(logit + 0.7 * random.normal(size=size))


def scored(y, p, w=None, incumbents=None, card=None):
    card, served = card or Scorecard(BayesianLogisticRegression()), np.column_stack([1 - p, p])
    weights = np.ones(len(y)) if w is None else w
    scores = Scores([False, True], served, None, None, y, weights, Rows.blank(len(y), 0), {})
    card.add(scores, served, incumbents)
    return card


@pytest.mark.parametrize(("size", "intercept"), [(5000, -0.5), (150_000, -6)])
def test_binary_figures_match_scikit_learn(size, intercept):
    labels, scores, _ = draw(size, intercept)
    weights = np.random.default_rng(1).uniform(0.5, 3, size)
    card = scored(labels, scores, weights)
    for quality in card.lifetime(), card.recent():
        y, p, w = (column[-quality.events :] for column in (labels, scores, weights))
        rate, weighted = np.average(y, weights=w), {"sample_weight": w}
        assert quality.positives == y.sum()
        assert quality.log_loss == pytest.approx(metrics.log_loss(y, p, **weighted))
        baseline = metrics.log_loss(y, np.full(len(y), rate), **weighted)
        assert quality.baseline_log_loss == pytest.approx(baseline, rel=0.01)
        assert quality.gain.value == pytest.approx(1 - quality.log_loss / baseline, abs=0.01)
        assert quality.accuracy == pytest.approx(metrics.accuracy_score(y, p > 0.5, **weighted))
        assert quality.baseline_accuracy == pytest.approx(max(rate, 1 - rate), abs=0.02)
        assert quality.positive_rate == pytest.approx(rate)
        assert quality.mean_score == pytest.approx(np.average(p, weights=w))
        assert quality.auc.value == pytest.approx(metrics.roc_auc_score(y, p, **weighted), abs=3e-4)
        precision = metrics.average_precision_score(y, p, **weighted)
        assert quality.average_precision == pytest.approx(precision, abs=0.005)
        assert len(quality.thresholds) > 5
        for threshold, _, precision, recall in quality.thresholds[::3]:
            assert precision == pytest.approx(
                metrics.precision_score(y, p >= threshold, **weighted)
            )
            assert recall == pytest.approx(metrics.recall_score(y, p >= threshold, **weighted))
        for bin in quality.calibration:
            inside = (bin.low <= p) & (p < bin.high)
            assert bin.predicted == pytest.approx(np.average(p[inside], weights=w[inside]))
            assert bin.observed.value == pytest.approx(np.average(y[inside], weights=w[inside]))
        assert sum(bin.share for bin in quality.calibration) == pytest.approx(1)


@pytest.mark.parametrize(("low", "high"), [(-12, 9), (-8, 3), (-9, -0.5)])
def test_a_near_perfect_model_keeps_its_low_and_high_scores_apart(low, high):
    random = np.random.default_rng(0)
    y = (random.random(12_000) < 0.03).astype(np.int32)
    bins = (
        scored(y, expit(np.where(y, high, low) + random.normal(size=len(y)))).recent().calibration
    )
    assert (bins[0].observed.value, bins[-1].observed.value) == (0, 1)
    assert sum(bin.share for bin in bins) == pytest.approx(1)


def test_scores_at_random_get_the_chance_level_of_average_precision_among_many_classes():
    random = np.random.default_rng(0)
    y = random.choice(4, 3000, p=[0.6, 0.2, 0.1, 0.1])
    recent = watch(random.normal(size=(3000, 2)), y, model=BayesianSoftmaxRegression()).recent
    assert recent.chance_precision == pytest.approx(0.25)
    assert recent.average_precision == pytest.approx(0.25, abs=0.02)


def test_the_window_is_sized_by_events_and_by_positives():
    assert 2048 <= scored(*draw(20_000, 0)[:2]).recent().events < 2304
    y, p, _ = draw(200_000, -6)
    assert 400 <= scored(y, p).recent().positives < 450
    assert 400 <= scored(1 - y, 1 - p).recent().rare_events < 450


def test_rare_positives_give_steady_figures_and_a_calibration_curve():
    y, p, _ = draw(1_000_000, -6.1)
    card, areas = scored(y[:100_000], p[:100_000]), []
    for start in range(100_000, len(y), 20_000):
        scored(y[start : start + 20_000], p[start : start + 20_000], card=card)
        areas.append(card.recent().auc.value)
    assert y.mean() == pytest.approx(0.005, rel=0.1)
    assert np.ptp(areas) < 0.06
    bins = card.recent().calibration
    assert len(bins) >= 8
    assert all(bin.observed.high < 6 * bin.observed.low for bin in bins)


@pytest.mark.parametrize("kept_negatives", [1.0, 0.2])
def test_intervals_hold_the_long_run_figure_about_95_times_in_100(kept_negatives):
    y, p, theirs = draw(1_200_000, -4)
    kept = (y == 1) | (np.random.default_rng(1).random(len(y)) < kept_negatives)
    columns = [column[kept] for column in (y, p, np.where(y, 1, 1 / kept_negatives), theirs)]

    def estimates(*columns):
        quality = scored(*columns).lifetime()
        return [
            quality.gain,
            quality.auc,
            quality.incumbent.difference,
            quality.incumbent.auc_difference,
        ]

    truth = np.array(estimates(*columns))[:, 0]
    parts = zip(*(np.array_split(column, 200) for column in columns), strict=True)
    _, low, high = np.transpose([estimates(*part) for part in parts], (2, 0, 1))
    assert ((low < truth) & (truth < high)).mean(axis=0) == pytest.approx([0.95] * 4, abs=0.045)


def test_an_incumbent_is_compared_on_the_events_that_both_scored():
    y, p, theirs = draw(20_000, -3)
    both = p > 0.02
    incumbent = scored(y, p, incumbents=np.where(both, theirs, np.nan)).lifetime().incumbent
    y, p, theirs = y[both], p[both], theirs[both]
    assert incumbent.events == both.sum()
    assert incumbent.log_loss == pytest.approx(metrics.log_loss(y, theirs))
    assert incumbent.our_log_loss == pytest.approx(metrics.log_loss(y, p))
    assert incumbent.auc.value == pytest.approx(metrics.roc_auc_score(y, theirs), abs=5e-4)
    assert incumbent.our_auc.value == pytest.approx(metrics.roc_auc_score(y, p), abs=5e-4)
    paired = np.log(np.where(y, p / theirs, (1 - p) / (1 - theirs)))
    margin = 1.96 * paired.std() / np.sqrt(len(y))
    assert incumbent.difference == pytest.approx(
        paired.mean() + np.array([0, -margin, margin]), rel=1e-4
    )
    assert scored(y, p).lifetime().incumbent is None


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 1), st.floats(0, 1), st.floats(1e-6, 1e6)), max_size=40),
    st.integers(0, 40),
)
def test_any_scores_give_finite_figures_that_add_up_and_survive_saving(rows, cut):
    y, p, w = np.array(rows).reshape(-1, 3).T.copy()
    columns = y.astype(np.int32), p, w, 1 - p
    whole = scored(*columns).lifetime()
    first, second = (scored(*(c[s] for c in columns)).lifetime() for s in np.s_[:cut, cut:])
    saved = archive.from_bytes(archive.to_bytes((Quality() + first + second).to_state()), "")
    added = Quality.from_state(saved)
    assert added.log_loss == pytest.approx(whole.log_loss)
    assert added.ranks == pytest.approx(whole.ranks)
    for estimate in [whole.gain, whole.auc, *(bin.observed for bin in whole.calibration)]:
        assert not estimate or -np.inf < estimate.low <= estimate.value <= estimate.high < np.inf


def test_multiclass_figures_leave_out_the_first_event_of_each_class():
    monitor = Monitor(BayesianSoftmaxRegression())
    scores = monitor.model.score_and_learn(*World(classes=4).stream(0, 1500))
    monitor.observe(scores)
    quality, firsts = monitor.lifetime, np.unique(scores.targets, return_index=True)[1]
    y, p = np.delete(scores.targets, firsts), np.delete(scores.probabilities, firsts, axis=0)
    assert (quality.events, quality.positives, quality.thresholds) == (1496, None, [])
    assert quality.log_loss == pytest.approx(metrics.log_loss(y, p))
    assert quality.accuracy == pytest.approx(metrics.accuracy_score(y, p.argmax(axis=1)))
    area = metrics.roc_auc_score(y, p, multi_class="ovr")
    assert quality.auc.value == pytest.approx(area, abs=2e-3)


def test_late_labels_are_judged_by_the_score_that_was_served():
    stream = Stream(0, length=3000)
    labels = stream.labels()
    monitor, served = watch_with_late_labels(stream.x, labels, 500, BayesianLogisticRegression())
    assert monitor.lifetime.log_loss == pytest.approx(metrics.log_loss(labels[:2500], served))


def test_tied_scores_count_half_in_the_auc():
    y, p, _ = draw(1000, 0)
    area = scored(y, p.round(1)).recent().auc.value
    assert area == pytest.approx(metrics.roc_auc_score(y, p.round(1)))


def test_unlabelled_and_refused_events_are_not_judged():
    monitor = watch([{"a": 1.0}, {"a": float("inf")}], [None, True])
    assert (monitor.lifetime.log_loss, monitor.lifetime.gain, monitor.events) == (None, None, 1)


def test_a_new_window_forgets_the_base_rate_of_bad_labels():
    y, p, _ = draw(8000, -4)
    card = scored(1 - y, p)
    card.start_window()
    recent = scored(y, p, card=card).recent()
    assert recent.events == len(y)
    best = metrics.log_loss(y, np.full(len(y), y.mean()))
    assert recent.baseline_log_loss == pytest.approx(best, rel=0.02)
