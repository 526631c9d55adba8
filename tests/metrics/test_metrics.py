import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as oracle

from gbdtlr_spark.metrics.accumulator import MetricsAccumulator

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
    assert found == {"rows": 3, "normalized_entropy": None, "auc": None, "pr_auc": None, "calibration": None}
