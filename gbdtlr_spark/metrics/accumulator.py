"""Metrics from sums of bounded size, which partitions make on their own and add up."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import entr, expit

from gbdtlr_spark.linear.loss import class_probabilities, loss_and_gradient

SUMS = ("rows", "weight", "loss", "predicted")
EXACT, FINE, COARSE = 2**40, 4096, 256  # buckets for each unit of log-odds; AUC counts the rows of one bucket as tied
MOST_KEYS = 2**17

_WIDEST_MARGIN = 40.0
_CURVE_POINTS = 100
_SHARES = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)  # of the rows, that lie above a threshold


@dataclass(frozen=True)
class MetricsAccumulator:
    """Sums by true class and bucket. A bucket is a narrow range of log-odds or, past two classes, the best guess."""

    classes: int
    keys: np.ndarray  # bucket · classes + true class; rising
    sums: np.ndarray  # (len(SUMS), keys)
    buckets: int = FINE  # a power of two
    most_keys: int = MOST_KEYS  # beyond which neighbouring buckets are joined

    @classmethod
    def of(
        cls,
        margins: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        buckets: int = FINE,
        counts: np.ndarray | None = None,
        most_keys: int = MOST_KEYS,
    ) -> "MetricsAccumulator":
        rows = cls.by_row(margins, labels, weights, buckets, counts)
        return replace(rows, most_keys=most_keys)._in_buckets(buckets)._bounded()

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
        return cls(classes, bucket * classes + labels, sums, buckets)

    @classmethod
    def summed(cls, classes: int, keys: np.ndarray, sums: np.ndarray) -> "MetricsAccumulator":
        distinct, places = np.unique(keys, return_inverse=True)
        return cls(classes, distinct, np.array([np.bincount(places, line, len(distinct)) for line in sums]))

    def merge(self, other: "MetricsAccumulator") -> "MetricsAccumulator":
        buckets, most_keys = min(self.buckets, other.buckets), min(self.most_keys, other.most_keys)
        keys, sums = np.append(self._keys_in(buckets), other._keys_in(buckets)), np.hstack([self.sums, other.sums])
        return MetricsAccumulator(self.classes, keys, sums, buckets, most_keys)._in_buckets(buckets)._bounded()

    def within(self, most_keys: int) -> "MetricsAccumulator":
        return replace(self, most_keys=min(self.most_keys, most_keys))._bounded()

    def _keys_in(self, buckets: int) -> np.ndarray:
        """As they would be with so many buckets, which are no more than its own."""
        if self.classes > 2 or buckets == self.buckets:
            return self.keys
        return self.keys // (2 * self.buckets // buckets) * 2 + (self.keys & 1)

    def _in_buckets(self, buckets: int) -> "MetricsAccumulator":
        summed = self.summed(self.classes, self._keys_in(buckets), self.sums)
        return replace(summed, buckets=buckets, most_keys=self.most_keys)

    def _bounded(self) -> "MetricsAccumulator":
        """With the narrowest buckets whose keys cannot be more than `most_keys`, if they are more now."""
        if self.classes > 2 or len(self.keys) <= self.most_keys:
            return self
        own = self.keys // 2
        joined_at = np.frexp(own[1:] ^ own[:-1])[1] + 64 * (own[:-1] < 0) * (own[1:] >= 0)  # halvings, for neighbours
        halvings = int(np.sort(joined_at)[-self.most_keys // 2])
        return self._in_buckets(max(self.buckets >> halvings, 1))

    def metrics(self) -> dict[str, Any]:
        """What is undefined for these rows, such as the AUC of one class, is None."""
        return metrics_of_each(self.classes, self.keys, self.sums[:, None])[0]

    @property
    def positives(self) -> int | None:
        """The positive rows, where there are two classes."""
        return int(self.sums[0, self.keys % 2 == 1].sum()) if self.classes == 2 else None

    def thresholds(self) -> list[dict[str, float]]:
        """For two classes: the thresholds that set shares of the rows reach, and that of the best F1."""
        if self.buckets > FINE:  # a threshold must not lie so near a score that rounding decides
            return self._in_buckets(FINE).thresholds()
        negatives, positives, _ = np.cumsum(self._filled_buckets(), axis=1)
        if not (negatives.any() and positives.any()):
            return []
        above, buckets = negatives + positives, np.unique(self.keys[self.sums[1] > 0] // 2)[::-1]
        columns = {
            "threshold": expit(buckets / self.buckets),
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
        negatives, positives, predicted = by_bucket = self._filled_buckets()
        if not (negatives.any() and positives.any()):
            return {}
        false_rate, recall, precision = _sweep(by_bucket)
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

    def _filled_buckets(self) -> np.ndarray:
        sums = _by_bucket(self.keys, self.sums)
        return sums[:, sums[0] + sums[1] > 0]


def metrics_of_each(classes: int, keys: np.ndarray, sums: np.ndarray) -> list[dict[str, Any]]:
    """For several sets of rows at once. `sums` is (len(SUMS), sets, keys)."""
    rows, weight, loss, predicted = sums.sum(axis=2)
    buckets, labels = np.divmod(keys, classes)
    by_class = sums[1] @ np.eye(classes)[labels]
    entropy = entr(_ratio(by_class, weight[:, None])).sum(axis=1)
    is_mixed = np.count_nonzero(by_class, axis=1) > 1
    metrics = {"log_loss": _ratio(loss, weight), "normalized_entropy": _ratio(loss, weight * entropy * is_mixed)}
    if classes > 2:
        right = sums[1] @ (buckets == labels)
        metrics |= dict.fromkeys(("auc", "pr_auc"), np.full(len(rows), np.nan))
        metrics |= {"calibration": _ratio(predicted, right), "accuracy": _ratio(right, weight)}
    else:
        metrics |= {name: np.where(is_mixed, each, np.nan) for name, each in _of_ranking(keys, sums).items()}
        metrics["calibration"] = _ratio(predicted, by_class[:, 1])
    columns = [np.where(np.isnan(each), np.array(None), each).tolist() for each in metrics.values()]
    lines = zip(rows.astype(np.int64).tolist(), *columns, strict=True)
    return [dict(zip(["rows", *metrics], line, strict=True)) for line in lines]


def _of_ranking(keys: np.ndarray, sums: np.ndarray) -> dict[str, np.ndarray]:
    false_rate, recall, precision = _sweep(_by_bucket(keys, sums))
    recall_steps = np.diff(recall, prepend=0)
    auc = np.sum(np.diff(false_rate, prepend=0) * (recall - recall_steps / 2), axis=1)
    pr_auc = np.nansum(recall_steps * precision, axis=1)
    return {"auc": auc, "pr_auc": pr_auc, "ks": np.abs(recall - false_rate).max(axis=1, initial=0), "gini": 2 * auc - 1}


def _by_bucket(keys: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The weight of negatives, of positives and of predictions in each bucket, from the highest down."""
    buckets, labels = np.divmod(keys, 2)
    firsts = np.unique(buckets, return_index=True)[1]
    weights, predicted = sums[1], sums[3]
    return np.add.reduceat([weights * (1 - labels), weights * labels, predicted], firsts, axis=-1)[..., ::-1]


def _sweep(by_bucket: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The false positive rate, the recall and the precision, as the threshold falls past each bucket."""
    negatives, positives = np.cumsum(by_bucket[:2], axis=-1)
    false_rate, recall = _ratio(negatives, negatives[..., -1:]), _ratio(positives, positives[..., -1:])
    return false_rate, recall, _ratio(positives, positives + negatives)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN where it is undefined."""
    return top / np.where(bottom > 0, bottom, np.nan)
