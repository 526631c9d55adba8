"""The order of weights that makes a model monotone: along the bins of a column, and between leaves."""

import numpy as np

from gbdtlr_spark.linear.ordering import Ordering
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.monotone_trees import monotone_trees, ordered_pairs


def ordering_of(layout: Layout) -> Ordering | None:
    """A missing value has a bin of its own, outside the order."""
    forest, directions = layout.forest, layout.encoder.directions
    chains = [
        np.arange(start + 1, start + size)[::direction]
        for start, size, direction in zip(layout.bin_starts, layout.encoder.bins.sizes, directions, strict=False)
        if direction and size > 2
    ]
    pairs = [
        layout.first_leaf + forest.leaf_starts[tree] + ordered_pairs(forest, tree, directions)
        for tree in np.flatnonzero(monotone_trees(forest, directions)).tolist()
    ]
    return Ordering(chains, np.hstack(pairs) if pairs else None) if chains else None
