import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as oracle

from gbdtlr_spark.metrics.accumulator import EXACT, MetricsAccumulator
from gbdtlr_spark.metrics.periods import performance_by_period

random = np.random.default_rng(0)
WEIGHTS = random.random(5000)


@pytest.mark.parametrize("decimals", [1, 12])
def test_merged_binary_metrics_are_scikit_learns(decimals):
    margins = random.normal(-1, 1.5, (5000, 1)).round(decimals)
    p = expit(margins[:, 0])
    y = (random.random(5000) < p).astype(int)
    found = (
        MetricsAccumulator.of(margins[:900], y[:900], WEIGHTS[:900])
        .merge(MetricsAccumulator.of(margins[900:], y[900:], WEIGHTS[900:]))
        .metrics()
    )
    loss, rate = oracle.log_loss(y, p, sample_weight=WEIGHTS), np.average(y, weights=WEIGHTS)
    assert (found["rows"], found["log_loss"]) == (5000, pytest.approx(loss))
    assert found["normalized_entropy"] == pytest.approx(loss / oracle.log_loss(y, [rate] * 5000, sample_weight=WEIGHTS))
    assert found["calibration"] == pytest.approx(np.average(p, weights=WEIGHTS) / rate)
    assert found["auc"] == pytest.approx(oracle.roc_auc_score(y, p, sample_weight=WEIGHTS), abs=1e-5)
    assert found["pr_auc"] == pytest.approx(oracle.average_precision_score(y, p, sample_weight=WEIGHTS), abs=1e-4)


def test_multiclass_metrics_are_scikit_learns():
    margins = random.normal(size=(5000, 4))
    y = (margins + random.gumbel(size=(5000, 4))).argmax(axis=1)
    found = MetricsAccumulator.of(margins, y, WEIGHTS).metrics()
    assert found["log_loss"] == pytest.approx(oracle.log_loss(y, softmax(margins, axis=1), sample_weight=WEIGHTS))
    assert found["accuracy"] == pytest.approx(oracle.accuracy_score(y, margins.argmax(axis=1), sample_weight=WEIGHTS))


def test_one_class_has_a_log_loss_and_no_ranking():
    found = MetricsAccumulator.of(np.zeros((3, 1)), np.zeros(3, int), np.ones(3)).metrics()
    assert found.pop("log_loss") == pytest.approx(np.log(2))
    assert found == {"rows": 3} | dict.fromkeys(["normalized_entropy", "auc", "pr_auc", "ks", "gini", "calibration"])


@pytest.mark.parametrize("scale", [1e-6, 1, 30])
def test_exact_sums_stay_bounded_and_close(scale):
    scores = np.random.default_rng(0).normal(size=5000)
    y = (np.random.default_rng(1).random(5000) < expit(scores)).astype(int)
    margins = np.clip(scale * scores[:, None], -40, 40)
    halves = (slice(0, 300), slice(300, None))
    first, rest = (
        MetricsAccumulator.of(margins[some], y[some], WEIGHTS[some], EXACT, most_keys=1000) for some in halves
    )
    total = first.merge(rest)
    assert 250 < len(total.keys) <= 1000 and total.metrics()["rows"] == 5000
    assert total.metrics()["auc"] == pytest.approx(oracle.roc_auc_score(y, margins, sample_weight=WEIGHTS), abs=2e-4)


def test_each_period_is_measured_on_its_own_rows():
    random = np.random.default_rng(0)
    margins, y, seconds = random.normal(size=(5000, 1)), random.integers(2, size=5000), random.random(5000) * 3 * 86_400
    days = performance_by_period(margins, y, WEIGHTS, seconds, in_seconds=True)
    assert [each["period"] for each in days] == ["1970-01-01", "1970-01-02", "1970-01-03"]
    own = seconds // 86_400 == 1
    assert days[1]["log_loss"] == pytest.approx(
        oracle.log_loss(y[own], expit(margins[own]), sample_weight=WEIGHTS[own])
    )
    parts = performance_by_period(margins, y, WEIGHTS, np.arange(5000.0), in_seconds=False)
    assert [each["rows"] for each in parts] == pytest.approx([625] * 8, abs=1)
    for times in (None, np.zeros(5000), np.full(5000, np.nan)):
        assert performance_by_period(margins, y, WEIGHTS, times, in_seconds=True) == []
