"""Intervals keep their word where rows are few, or where a few rows have most of the weight."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from gbdtlr_spark.metrics.accumulator import MetricsAccumulator
from gbdtlr_spark.metrics.intervals import FOLDS, FoldSums, intervals


def drawn(random, rows, weight_spread):
    margins = random.normal(-1, 2, (rows, 1))
    labels = (random.random(rows) < expit(margins[:, 0])).astype(int)
    return MetricsAccumulator.by_row(margins, labels, random.lognormal(0, weight_spread, rows), 32)


def metrics_of(rows):
    return MetricsAccumulator.summed(rows.classes, rows.keys, rows.sums).metrics()


@pytest.mark.parametrize("size, weight_spread", [(60, 0), (500, 2)])
def test_intervals_cover_the_truth(size, weight_spread):
    random, covered = np.random.default_rng(0), {}
    truth = metrics_of(drawn(random, 400_000, 0))
    for _ in range(300):
        rows = drawn(random, size, weight_spread)
        replicates = FoldSums.of(rows, random.integers(FOLDS, size=size)).replicates()
        for name, (low, high) in intervals(metrics_of(rows), list(replicates.values())).items():
            covered.setdefault(name, []).append(low <= truth[name] <= high)
    shares = {name: np.mean(covered[name]) for name in ("log_loss", "normalized_entropy", "auc", "pr_auc")}
    assert all(0.92 <= share <= 0.985 for share in shares.values()), shares


def test_an_interval_stays_inside_its_metrics_range():
    replicates = [{"auc": auc, "gini": 2 * auc - 1, "log_loss": 1 - auc} for auc in (0.9, 1.0, 1.0, 1.0)]
    found = intervals({"auc": 0.97, "gini": 0.94, "log_loss": 0.03}, replicates)
    assert 0 < found["auc"][0] < 0.97 < found["auc"][1] < 1 and found["log_loss"][0] > 0
    assert found["gini"] == pytest.approx([2 * end - 1 for end in found["auc"]])


def test_merging_keeps_the_folds_of_many_rows_with_widely_spread_scores():
    random = np.random.default_rng(0)
    margins = random.uniform(-8, 8, (600_000, 1))
    labels = (random.random(len(margins)) < expit(margins[:, 0] / 4)).astype(int)
    folds = random.integers(FOLDS, size=len(labels))

    def sums_of(rows):
        by_row = MetricsAccumulator.by_row(margins[rows], labels[rows], np.ones(len(labels))[rows], 256)
        return FoldSums.of(by_row, folds[rows])

    replicates = sums_of(slice(0, None, 2)).merge(sums_of(slice(1, None, 2))).replicates()
    for fold in (0, 31):
        others = folds != fold
        assert replicates[fold]["rows"] == others.sum()
        assert replicates[fold]["auc"] == pytest.approx(roc_auc_score(labels[others], margins[others, 0]), abs=1e-5)
