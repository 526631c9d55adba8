"""95% intervals for any metric, and for two models' difference, by the delete-a-group jackknife (Kott 2001).

Each row, or each group of rows, falls in one of a few folds at random. The metrics are taken again without each fold,
and their spread gives the standard error. So one scan is enough, and its sums do not grow with the rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gbdtlr_spark.metrics.accumulator import MetricsAccumulator

FOLDS = 32

Metrics = dict[str, Any]
Interval = list[float]  # the low end and the high end

_RANGES = dict.fromkeys(("auc", "pr_auc", "accuracy", "group_auc", "ndcg", "ks"), 1.0)
MEASURES = ("log_loss", "normalized_entropy", "calibration", *_RANGES)  # the metrics that are estimates, not counts


@dataclass(frozen=True)
class FoldSums:
    """A `MetricsAccumulator` for each fold, all in one: its keys are their keys · FOLDS + fold."""

    joined: MetricsAccumulator

    @classmethod
    def of(cls, rows: MetricsAccumulator, folds: np.ndarray) -> "FoldSums":
        """`rows` is what `MetricsAccumulator.by_row` gives."""
        return cls(MetricsAccumulator.summed(rows.classes, rows.keys * FOLDS + folds, rows.sums))

    def merge(self, other: "FoldSums") -> "FoldSums":
        return FoldSums(self.joined.merge(other.joined))

    def replicates(self) -> dict[int, Metrics]:
        """For each fold that has rows, the metrics of all the other folds."""
        keys, folds = np.divmod(self.joined.keys, FOLDS)
        classes, sums = self.joined.classes, self.joined.sums
        return {
            fold: MetricsAccumulator.summed(classes, keys[folds != fold], sums[:, folds != fold]).metrics()
            for fold in np.unique(folds).tolist()
        }


def intervals(metrics: Mapping[str, Any], replicates: Sequence[Mapping[str, Any]]) -> dict[str, Interval | None]:
    """None where too few rows leave a metric undefined in some replicate."""
    found = {
        name: _interval(metrics[name], [each[name] for each in replicates]) for name in metrics if name in MEASURES
    }
    return {name: ends and [max(ends[0], 0.0), min(ends[1], _RANGES.get(name, np.inf))] for name, ends in found.items()}


def differences(
    first: Mapping[str, Any], second: Mapping[str, Any], pairs: Sequence[tuple[Mapping[str, Any], Mapping[str, Any]]]
) -> dict[str, dict[str, Any]]:
    """The second model's metrics minus the first's. `pairs` are their replicates, on the same folds."""
    found = {}
    for name in (name for name in first if name in MEASURES):
        value = _minus(second[name], first[name])
        interval = _interval(value, [_minus(other[name], one[name]) for one, other in pairs])
        found[name] = {"difference": value, "interval": interval}
    return found


def _minus(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one - other


def _interval(value: float | None, replicates: Sequence[float | None]) -> Interval | None:
    if value is None or len(replicates) < 2 or None in replicates:
        return None
    freedom = len(replicates) - 1
    half = float(stdtrit(freedom, 0.975) * np.sqrt(freedom * np.var(np.array(replicates, float))))
    return [value - half, value + half]
