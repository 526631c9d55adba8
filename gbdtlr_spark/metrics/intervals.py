"""95% intervals for any metric, and for two models' difference, by the delete-a-group jackknife (Kott 2001).

Each row, or each group of rows, falls in one of a few folds at random. The metrics are taken again without each fold,
and their spread gives the standard error. So one scan is enough, and its sums do not grow with the rows.

With few rows or heavy weights, a metric is skewed and its standard error is itself uncertain. So the interval is taken
on the log or logit scale, and with as many degrees of freedom as there are folds that matter (Satterthwaite 1946).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import expit, logit, stdtrit

from gbdtlr_spark.metrics.accumulator import SUMS, MetricsAccumulator, metrics_of_each

FOLDS = 32
_WIDEST = 10  # times a value's distance from its range's end; past this, a stretched interval would take in everything

Metrics = dict[str, Any]
Interval = list[float]  # the low end and the high end

_RANGES = dict.fromkeys(("log_loss", "normalized_entropy", "calibration"), (0.0, np.inf))
_RANGES |= dict.fromkeys(("auc", "pr_auc", "accuracy", "group_auc", "ndcg", "ks"), (0.0, 1.0)) | {"gini": (-1.0, 1.0)}
MEASURES = tuple(_RANGES)  # the metrics that are estimates, not counts


@dataclass(frozen=True)
class FoldSums:
    """A `MetricsAccumulator` for each fold, all in one: its keys are their keys · FOLDS + fold."""

    joined: MetricsAccumulator

    @classmethod
    def of(cls, rows: MetricsAccumulator, folds: np.ndarray) -> "FoldSums":
        """`rows` is what `MetricsAccumulator.by_row` gives."""
        return cls(MetricsAccumulator.summed(rows.classes, rows.keys * FOLDS + folds, rows.sums))

    @classmethod
    def of_counts(cls, rows: MetricsAccumulator, counts: np.ndarray, seed: int) -> "FoldSums":
        """Each row stands for so many observations, and each of those falls in a fold of its own."""
        random, left, parts = np.random.default_rng(seed), counts, []
        for fold in range(FOLDS):
            own = random.binomial(left, 1 / (FOLDS - fold))
            left = left - own
            some = np.flatnonzero(own)
            sums = rows.sums[:, some] * (own[some] / counts[some])
            parts.append(cls(MetricsAccumulator.summed(rows.classes, rows.keys[some] * FOLDS + fold, sums)))
        return reduce(cls.merge, parts)

    def merge(self, other: "FoldSums") -> "FoldSums":
        """Not by `MetricsAccumulator.merge`, which may join neighbouring keys, and so would mix folds and classes."""
        one, two = self.joined, other.joined
        keys, sums = np.append(one.keys, two.keys), np.hstack([one.sums, two.sums])
        return FoldSums(MetricsAccumulator.summed(one.classes, keys, sums))

    def replicates(self) -> dict[int, Metrics]:
        """For each fold that has rows, the metrics of all the other folds."""
        keys, folds = np.divmod(self.joined.keys, FOLDS)
        distinct, places = np.unique(keys, return_inverse=True)
        by_fold = np.zeros((len(SUMS), FOLDS, len(distinct)))
        by_fold[:, folds, places] = self.joined.sums
        filled = np.unique(folds)
        others = (1 - np.eye(FOLDS))[filled] @ by_fold  # the total less a fold's own would not leave exact zeros
        return dict(zip(filled.tolist(), metrics_of_each(self.joined.classes, distinct, others), strict=True))


def intervals(metrics: Mapping[str, Any], replicates: Sequence[Mapping[str, Any]]) -> dict[str, Interval | None]:
    """None where too few rows leave a metric undefined in some replicate."""
    found: dict[str, Interval | None] = {}
    for name in (name for name in metrics if name in MEASURES):
        half = _half_width([each[name] for each in replicates])
        found[name] = None if half is None or metrics[name] is None else _within(metrics[name], half, *_RANGES[name])
    return found


def differences(
    first: Mapping[str, Any], second: Mapping[str, Any], pairs: Sequence[tuple[Mapping[str, Any], Mapping[str, Any]]]
) -> dict[str, dict[str, Any]]:
    """The second model's metrics minus the first's. `pairs` are their replicates, on the same folds."""
    found = {}
    for name in (name for name in first if name in MEASURES):
        value = _minus(second[name], first[name])
        half = _half_width([_minus(other[name], one[name]) for one, other in pairs])
        interval = None if value is None or half is None else [value - half, value + half]
        found[name] = {"difference": value, "interval": interval}
    return found


def _minus(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one - other


def _half_width(replicates: Sequence[float | None]) -> float | None:
    count = len(replicates)
    if count < 2 or None in replicates:
        return None
    values = np.array(replicates, float)
    squares = (values - values.mean()) ** 2
    if not squares.any():
        return 0.0
    unevenness = np.var(squares / squares.sum()) * count  # the relative variance of the estimated variance
    freedom = 2 / max(unevenness, 2 / (count - 1))
    return float(stdtrit(freedom, 0.975) * np.sqrt((count - 1) * squares.mean()))


def _within(value: float, half: float, least: float, most: float) -> Interval:
    """`value ± half` on the scale that stretches the metric's range over all numbers, by the delta method."""
    if not 0 < half < _WIDEST * min(value - least, most - value):
        return [max(value - half, least), min(value + half, most)]
    signs = np.array([-1, 1])
    if most == np.inf:
        return (value * np.exp(signs * half / value)).tolist()
    share = (value - least) / (most - least)
    shares = expit(logit(share) + signs * half / (most - least) / (share * (1 - share)))
    return (least + shares * (most - least)).tolist()
