"""Group metrics, thresholds and intervals, against scikit-learn and against known truth."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as oracle

from gbdtlr_spark.metrics.accumulator import COARSE, MetricsAccumulator
from gbdtlr_spark.metrics.intervals import FOLDS, FoldSums, differences, intervals
from gbdtlr_spark.metrics.ranking import RankingSums, folds_of
from gbdtlr_spark.scoring.measure import Measured
from gbdtlr_spark.values.row_hash import scrambled


@pytest.mark.parametrize("decimals", [0, 12], ids=["ties", "no ties"])
def test_group_metrics_are_scikit_learns(decimals):
    random = np.random.default_rng(0)
    groups, scores = random.integers(150, size=900).astype(np.uint64), random.normal(size=900).round(decimals)
    labels, weights = (random.random(900) < expit(scores - 1)).astype(np.int8), random.random(900)
    mixed = [own for group in np.unique(groups) if len(set(labels[own := groups == group])) == 2]
    aucs = [oracle.roc_auc_score(labels[own], scores[own], sample_weight=weights[own]) for own in mixed]
    halves = (groups < 70, groups >= 70)
    one, other = (RankingSums.of(groups[own], scores[own], labels[own], weights[own]) for own in halves)
    assert one.merge(other).metrics() == {
        "groups": len(np.unique(groups)),
        "ranked_groups": len(mixed),
        "group_auc": pytest.approx(np.average(aucs, weights=[weights[own].sum() for own in mixed])),
        "ndcg": pytest.approx(np.mean([oracle.ndcg_score([labels[own]], [scores[own]]) for own in mixed])),
    }


def test_groups_of_one_class_have_no_ranking():
    found = RankingSums.of(np.arange(3, dtype=np.uint64), np.zeros(3), np.array([0, 1, 1]), np.ones(3)).metrics()
    assert found == {"groups": 3, "ranked_groups": 0, "group_auc": None, "ndcg": None}


def test_thresholds_are_scikit_learns_and_include_the_best_f1():
    random = np.random.default_rng(0)
    margins = random.normal(-3, 1, (5000, 1))
    p = expit(margins[:, 0])
    y = (random.random(5000) < p).astype(int)
    table = MetricsAccumulator.of(margins, y, np.ones(5000)).thresholds()
    for line in table:
        expected = oracle.precision_recall_fscore_support(y, p > line["threshold"], average="binary")[:3]
        assert (line["precision"], line["recall"], line["f1"]) == pytest.approx(expected)
        assert line["share"] == pytest.approx(np.mean(p > line["threshold"]))
    precision, recall, _ = oracle.precision_recall_curve(y, p)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9))
    assert max(line["f1"] for line in table) == pytest.approx(best, abs=1e-3)


def two_models(random, users, by_group):
    """Each user has ten rows, and a taste that the second model partly knows."""
    size, weights = users * 10, np.ones(users * 10)
    groups = scrambled(random.integers(2**62, size=users).astype(np.uint64)).repeat(10)
    taste, x = random.normal(0, 1.5, users).repeat(10), random.normal(size=size)
    labels = (random.random(size) < expit(x + taste - 1)).astype(np.int8)
    folds = folds_of(groups) if by_group else random.integers(FOLDS, size=size)
    for scores in (x + random.normal(0, 0.7, size) - 1, x + taste / 2 - 1):
        rows = MetricsAccumulator.by_row(scores[:, None], labels, weights, COARSE // 16)
        exact = MetricsAccumulator.of(scores[:, None], labels, weights)
        yield Measured(exact, FoldSums.of(rows, folds), RankingSums.of(groups, scores, labels, weights))


def coverage(by_group, trials):
    random, covered = np.random.default_rng(1), {}
    truth = [each.metrics() for each in two_models(random, 60_000, True)]
    for _ in range(trials):
        measured = list(two_models(random, 300, by_group))
        metrics, replicates = [each.metrics() for each in measured], [each.replicates() for each in measured]
        for name, (low, high) in intervals(metrics[0], replicates[0]).items():
            covered.setdefault(name, []).append(low <= truth[0][name] <= high)
        for name, each in differences(*metrics, list(zip(*replicates, strict=True))).items():
            low, high = each["interval"]
            covered.setdefault(f"difference of {name}", []).append(low <= truth[1][name] - truth[0][name] <= high)
    return {name: np.mean(each) for name, each in covered.items()}


def test_intervals_cover_the_truth_95_times_in_100():
    shares = coverage(by_group=True, trials=200)
    assert min(shares.values()) >= 0.9, shares
    assert np.mean(list(shares.values())) == pytest.approx(0.95, abs=0.02)


def test_resampling_rows_understates_the_noise_of_grouped_rows():
    assert coverage(by_group=False, trials=50)["calibration"] < 0.85
