"""Monotone trees. A tree is monotone if, of two leaves that a column's rise leads from and to, the second is higher."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import nnls

from gbdtlr_spark.features.bins import MISSING_BIN, MOST_BINS
from gbdtlr_spark.linear.ordering import raise_to_order
from gbdtlr_spark.trees.forest import LEAF, Forest


def monotone_trees(forest: Forest, directions: np.ndarray) -> np.ndarray:
    """Which trees split on a monotone input. `directions` has 1, -1 or 0 for each input."""
    splits_one = (forest.feature != LEAF) & (np.append(directions, 0)[forest.feature] != 0)
    return np.logical_or.reduceat(splits_one, forest.roots)


def ordered_pairs(forest: Forest, tree: int, directions: np.ndarray) -> np.ndarray:
    """(2, pairs) of leaves, counted from the tree's first: each pair's first must not be above its second.

    They are the leaves between which a row passes when one monotone input moves by one bin.
    A missing value is in no order.
    """
    regions = list(_regions(forest, int(forest.roots[tree]), {}))
    inputs = sorted({feature for region in regions for feature in region})
    everything = np.ones(MOST_BINS, bool)
    codes = {each: np.array([region.get(each, everything) for region in regions], np.float32) for each in inputs}
    apart = {each: own @ own.T == 0 for each, own in codes.items()}
    inputs_apart = sum(apart.values())
    pairs = [np.zeros((2, 0), np.intp)]
    for each in inputs:
        if directions[each]:
            present = codes[each][:, MISSING_BIN + 1 :]
            is_next = present[:, :-1] @ present[:, 1:].T > 0
            pairs.append(np.array(np.nonzero(is_next & apart[each] & (inputs_apart == 1)))[:: directions[each]])
    return np.hstack(pairs)


def _regions(forest: Forest, node: int, region: dict[int, np.ndarray]) -> Iterator[dict[int, np.ndarray]]:
    """For each leaf below the node: the codes of each input that lead to it."""
    feature = int(forest.feature[node])
    if feature == LEAF:
        yield region
        return
    codes = np.arange(MOST_BINS)
    goes_left = (
        forest.table(node).take(codes, mode="clip") if forest.table_size[node] else codes <= forest.threshold[node]
    )
    for child, side in ((node + 1, goes_left), (int(forest.right[node]), ~goes_left)):
        yield from _regions(forest, child, region | {feature: side & region.get(feature, True)})


def isotonic(values: np.ndarray, weights: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The nearest values, in weighted least squares, that keep each pair in order. It solves the dual problem."""
    lower, higher = pairs
    if (values[lower] <= values[higher]).all():
        return values
    units = np.eye(len(values))
    roots = np.sqrt(weights)
    pushes = (units[:, higher] - units[:, lower]) / roots[:, None]
    multipliers, _ = nnls(pushes, -roots * values, maxiter=100 * len(lower))
    nearest = values + pushes @ multipliers / roots
    raise_to_order(nearest, pairs)
    return nearest
