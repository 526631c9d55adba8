"""The values of a round's leaves: a shrunken Newton step for each tree in turn, on more rows than its splits saw."""

from dataclasses import replace

import numpy as np

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.features.bins import OTHER_LEVEL
from gbdtlr_spark.model.monotone_trees import isotonic, monotone_trees, ordered_pairs
from gbdtlr_spark.training.boosting.hard_rows import TreeRows
from gbdtlr_spark.trees.forest import Forest

_LEAF_RIDGE = 1.0  # 3 and 10 were worse on most tables; the regression shrinks the leaves again
_LARGEST_STEP = 4.0  # in log-odds, where a leaf's Hessian is all but zero


def with_values(forest: Forest, rows: TreeRows, target: int, step: float, directions: np.ndarray) -> Forest:
    labels = (rows.labels == target).astype(np.float64)
    odds = np.exp(rows.margins[0].astype(np.float64))
    is_monotone = monotone_trees(forest, directions)
    all_values = []
    for tree, leaves in enumerate(forest.leaves(rows.inputs)):
        gains, hessians = _leaf_sums(leaves, forest.leaf_sizes[tree], labels, rows.weights, odds)
        values = step * np.clip(gains / (hessians + _LEAF_RIDGE), -_LARGEST_STEP, _LARGEST_STEP)
        if is_monotone[tree]:
            values = isotonic(values, hessians + _LEAF_RIDGE, ordered_pairs(forest, tree, directions))
        odds *= np.exp(values).take(leaves)
        all_values.append(values)
    return replace(forest, values=np.concatenate(all_values))


@compiled
def _leaf_sums(leaves: np.ndarray, size: int, labels: np.ndarray, weights: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """(2, leaves): Σ w (y − p), and Σ w p (1 − p)."""
    sums = np.zeros((2, size))
    for row in range(len(leaves)):
        p = 1 - 1 / (1 + odds[row])
        sums[0, leaves[row]] += weights[row] * (labels[row] - p)
        sums[1, leaves[row]] += weights[row] * p * (1 - p)
    return sums


def routing_unseen(forest: Forest, rows: TreeRows, categories: list[int]) -> Forest:
    """Where every row has a level of its own, any other value goes the way that most rows go."""
    tables = forest.tables.copy()
    for feature in categories:
        masses = np.bincount(rows.inputs[feature], rows.weights)
        if masses[OTHER_LEVEL] == 0:
            for node in np.flatnonzero((forest.feature == feature) & (forest.table_size > 0)):
                goes_left = forest.table(int(node)).take(np.arange(len(masses)), mode="clip")
                tables[forest.table_starts[node] + OTHER_LEVEL] = masses @ goes_left > masses.sum() / 2
    return replace(forest, tables=tables)
