"""Metrics from sums of bounded size, which partitions make on their own and add up."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from gbdtlr_spark.linear.loss import class_probabilities, loss_and_gradient

SUMS = ("rows", "weight", "loss", "predicted")
FINE, COARSE = 4096, 256  # buckets for each unit of log-odds; AUC counts the rows of one bucket as tied

_WIDEST_MARGIN = 40.0
_CURVE_POINTS = 100
_SHARES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)  # of the rows, that lie above a threshold


@dataclass(frozen=True)
class MetricsAccumulator:
    """Sums by true class and bucket. A bucket is a narrow range of log-odds or, past two classes, the best guess."""

    classes: int
    keys: np.ndarray  # bucket · classes + true class; rising
    sums: np.ndarray  # (len(SUMS), keys)

    @classmethod
    def of(
        cls,
        margins: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        buckets: int = FINE,
        counts: np.ndarray | None = None,
    ) -> "MetricsAccumulator":
        rows = cls.by_row(margins, labels, weights, buckets, counts)
        return cls.summed(rows.classes, rows.keys, rows.sums)

    @classmethod
    def by_row(
        cls,
        margins: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        buckets: int,
        counts: np.ndarray | None = None,
    ) -> "MetricsAccumulator":
        """With one key for each row, yet to be `summed`."""
        probabilities = class_probabilities(margins)
        classes = probabilities.shape[1]
        if classes == 2:
            bucket = np.floor(np.clip(margins[:, 0], -_WIDEST_MARGIN, _WIDEST_MARGIN) * buckets).astype(np.int64)
            predicted = probabilities[:, 1]
        else:
            bucket, predicted = probabilities.argmax(axis=1), probabilities.max(axis=1)
        losses = loss_and_gradient(margins, labels)[0]
        sums = np.array(
            [np.ones(len(labels)) if counts is None else counts, weights, weights * losses, weights * predicted]
        )
        return cls(classes, bucket * classes + labels, sums)

    @classmethod
    def summed(cls, classes: int, keys: np.ndarray, sums: np.ndarray) -> "MetricsAccumulator":
        distinct, places = np.unique(keys, return_inverse=True)
        return cls(classes, distinct, np.array([np.bincount(places, line, len(distinct)) for line in sums]))

    def merge(self, other: "MetricsAccumulator") -> "MetricsAccumulator":
        return self.summed(self.classes, np.append(self.keys, other.keys), np.hstack([self.sums, other.sums]))

    def metrics(self) -> dict[str, Any]:
        """What is undefined for these rows, such as the AUC of one class, is None."""
        rows, weight, loss, predicted = self.sums.sum(axis=1)
        buckets, labels = np.divmod(self.keys, self.classes)
        shares = np.bincount(labels, self.sums[1], self.classes) / (weight or 1.0)
        entropy = -float(np.sum(shares[shares > 0] * np.log(shares[shares > 0])))
        mixed = np.count_nonzero(shares) > 1
        metrics = {
            "rows": int(rows),
            "log_loss": _ratio(loss, weight),
            "normalized_entropy": _ratio(loss, weight * entropy) if mixed else None,
            "auc": None,
            "pr_auc": None,
        }
        if self.classes > 2:
            right = self.sums[1][buckets == labels].sum()
            return metrics | {"calibration": _ratio(predicted, right), "accuracy": _ratio(right, weight)}
        if mixed:
            false_rate, recall, precision = self._sweep()
            metrics["auc"] = float(np.diff(false_rate, prepend=0) @ (recall + np.append(0, recall[:-1])) / 2)
            metrics["pr_auc"] = float(np.sum(np.diff(recall, prepend=0) * precision))
        return metrics | {"calibration": _ratio(predicted, weight * shares[1])}

    @property
    def positives(self) -> int | None:
        """The positive rows, where there are two classes."""
        return int(self.sums[0, self.keys % 2 == 1].sum()) if self.classes == 2 else None

    def thresholds(self) -> list[dict[str, float]]:
        """For `FINE` sums of two classes: the thresholds that set shares of the rows reach, and that of the best F1."""
        negatives, positives, _ = np.cumsum(self._by_bucket(), axis=1)
        if not (negatives.any() and positives.any()):
            return []
        above, buckets = negatives + positives, np.unique(self.keys[self.sums[1] > 0] // 2)[::-1]
        columns = {
            "threshold": expit(buckets / FINE),
            "share": above / above[-1],
            "precision": positives / above,
            "recall": positives / positives[-1],
            "f1": 2 * positives / (above + positives[-1]),
        }
        chosen = np.union1d(columns["share"].searchsorted(_SHARES), columns["f1"].argmax())
        return [{name: float(values[place]) for name, values in columns.items()} for place in chosen]

    def curves(self) -> dict[str, Any]:
        """What a report plots: points of three curves for two classes, or else the confusion matrix."""
        buckets, labels = np.divmod(self.keys, self.classes)
        if self.classes > 2:
            confusion = np.zeros((self.classes, self.classes))
            confusion[labels, buckets] = self.sums[1]
            return {"confusion": confusion.tolist()}  # true class down, best guess across
        negatives, positives, predicted = self._by_bucket()
        if not (negatives.any() and positives.any()):
            return {}
        false_rate, recall, precision = self._sweep()
        marks = np.linspace(0, 2, _CURVE_POINTS)
        kept = np.unique(np.minimum((false_rate + recall).searchsorted(marks), len(recall) - 1))
        weights = negatives + positives
        tenths = ((np.cumsum(weights) - weights / 2) / weights.sum() * 10).astype(int)
        total, observed, expected = (np.bincount(tenths, each) for each in (weights, positives, predicted))
        filled = total > 0
        return {
            "roc": {"false_rate": [0.0, *false_rate[kept].tolist()], "recall": [0.0, *recall[kept].tolist()]},
            "precision_recall": {"recall": recall[kept].tolist(), "precision": precision[kept].tolist()},
            "thresholds": self.thresholds(),
            "calibration": {
                "predicted": (expected[filled] / total[filled]).tolist(),
                "observed": (observed[filled] / total[filled]).tolist(),
                "rows": (total[filled] / total.sum() * self.sums[0].sum()).tolist(),
            },
        }

    def _by_bucket(self) -> np.ndarray:
        """The weight of negatives, of positives and of predictions in each bucket, from the highest down."""
        buckets, labels = np.divmod(self.keys, 2)
        weights, predicted = self.sums[1], self.sums[3]
        sums = self.summed(1, -buckets, np.array([weights * (1 - labels), weights * labels, predicted])).sums
        return sums[:, sums[0] + sums[1] > 0]

    def _sweep(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        negatives, positives, _ = np.cumsum(self._by_bucket(), axis=1)
        return negatives / negatives[-1], positives / positives[-1], positives / (positives + negatives)


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom > 0 else None
