"""How well rows are ordered within their groups, such as each user's or each request's: group AUC and NDCG."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_spark.metrics.intervals import FOLDS


def folds_of(groups: np.ndarray) -> np.ndarray:
    """`groups` are 64-bit hashes."""
    return (groups % np.uint64(FOLDS)).astype(np.int64)


@dataclass(frozen=True)
class RankingSums:
    """Sums over whole groups. Only those with both classes can be ranked well or badly, and so are measured."""

    sums: np.ndarray  # (5, FOLDS): groups; and of those with both classes, their count, weight, weight · AUC, and NDCG

    @classmethod
    def of(cls, groups: np.ndarray, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "RankingSums":
        """All rows of each group, in any order, with weights above zero. Tied rows share their places equally."""
        order = np.lexsort((-scores, groups))
        groups, scores, labels, weights = (each[order] for each in (groups, scores, labels, weights))
        starts_group = np.append(True, groups[1:] != groups[:-1])
        group, firsts = np.cumsum(starts_group) - 1, np.flatnonzero(starts_group)
        starts_tie = starts_group | np.append(True, scores[1:] != scores[:-1])
        tie, tie_group = np.cumsum(starts_tie) - 1, group[starts_tie]

        positives, negatives = np.bincount(tie, weights * labels), np.bincount(tie, weights * (1 - labels))
        all_positives, all_negatives = np.bincount(tie_group, positives), np.bincount(tie_group, negatives)
        mixed = (all_positives > 0) & (all_negatives > 0)
        # As shares of their group, so that a running sum over millions of groups loses no digits that matter.
        positives = positives / np.where(mixed, all_positives, np.inf)[tie_group]
        negatives = negatives / np.where(mixed, all_negatives, np.inf)[tie_group]
        above = np.cumsum(positives) - positives
        auc = np.bincount(tie_group, negatives * (above - above[tie[firsts]][tie_group] + positives / 2))

        places = np.arange(len(groups)) - firsts[group]
        discounts = 1 / np.log2(places + 2)
        gained = np.bincount(group, discounts * (np.bincount(tie, labels) / np.bincount(tie))[tie])
        ideal = np.bincount(group, discounts * (places < np.bincount(group, labels)[group]))

        weight = (all_positives + all_negatives) * mixed
        lines = [np.ones(len(firsts)), mixed, weight, weight * auc, gained / np.where(mixed, ideal, np.inf)]
        return cls(np.array([np.bincount(folds_of(groups[firsts]), line, FOLDS) for line in lines]))

    @classmethod
    def zero(cls) -> "RankingSums":
        return cls(np.zeros((5, FOLDS)))

    def merge(self, other: "RankingSums") -> "RankingSums":
        return RankingSums(self.sums + other.sums)

    def metrics(self, without_fold: int | None = None) -> dict[str, Any]:
        groups, ranked, weight, auc, ndcg = self.sums[:, np.arange(FOLDS) != without_fold].sum(axis=1).tolist()
        return {
            "groups": int(groups),
            "ranked_groups": int(ranked),
            "group_auc": auc / weight if ranked else None,
            "ndcg": ndcg / ranked if ranked else None,
        }
