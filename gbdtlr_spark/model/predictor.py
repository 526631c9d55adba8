"""From rows to margins. Spark's scoring UDF and `Scorer` both call this, so they cannot drift apart."""

from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_spark.linear.columns import ColumnSet
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.linear.one_hot import add_weights
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.rows import Items, Rows

_CHUNK_ROWS = 32_768


@dataclass
class ActiveFeatures:
    """The one-hot features that are 1 in some rows, among those that a `Predictor` keeps."""

    bins: np.ndarray  # (numbers, rows)
    tree_inputs: np.ndarray  # (`Encoder.tree_inputs`, rows)
    leaves: np.ndarray  # (trees, rows), counted within each tree
    places: np.ndarray  # (`Encoder.single`, rows): indices in `Predictor.hashed`
    items: list[tuple[Items, np.ndarray]]  # for each of `Encoder.listed`: its list, and such an index for each item

    def __getitem__(self, rows: np.ndarray) -> "ActiveFeatures":
        arrays = (self.bins, self.tree_inputs, self.leaves, self.places)
        bins, tree_inputs, leaves, places = (each.take(rows, axis=1) for each in arrays)
        items = [(own[rows], indices[own.places_of(rows)]) for own, indices in self.items]
        return ActiveFeatures(bins, tree_inputs, leaves, places, items)


class Predictor:
    """A model with its weights folded into the leaves, and without the trees and crosses that L1 emptied."""

    def __init__(self, model: Model) -> None:
        layout, dense = model.layout, model.dense_weights
        is_bucket = model.weights.columns >= layout.first_bucket
        buckets = model.weights.columns[is_bucket] - layout.first_bucket
        live_leaves = dense[layout.first_leaf :].any(axis=1)
        live_trees = np.logical_or.reduceat(live_leaves, layout.forest.leaf_starts)

        self.live_hashed = np.unique(layout.encoder.hashed.feature_of(buckets))
        self.encoder = replace(layout.encoder, hashed=layout.encoder.hashed.select(self.live_hashed))
        self.forest = layout.forest.select(live_trees)
        self.bin_starts = layout.bin_starts.astype(np.int32)
        self.leaf_starts = (layout.first_leaf + layout.forest.leaf_starts[live_trees]).astype(np.int32)
        self.dense = dense.T.astype(np.float64, "C")
        self.intercept = self.dense[:, INTERCEPT, None]
        self.buckets = ColumnSet.of(buckets, layout.encoder.hashed.total)
        # The first weight serves rank -1: a value that has no weight.
        self.hashed = np.pad(model.weights.coefficients[is_bucket].T, [(0, 0), (1, 0)]).astype(np.float64, "C")
        self.hashed_starts = np.zeros(len(self.encoder.single), np.int32)

    def margins(self, rows: Rows) -> np.ndarray:
        """(rows, outputs): the log-odds of the positive class, or each class's softmax input."""
        if len(rows) > _CHUNK_ROWS:
            firsts = range(0, len(rows), _CHUNK_ROWS)
            return np.concatenate([self.margins(rows[first : first + _CHUNK_ROWS]) for first in firsts])
        return self.margins_of(self.active_features(rows))

    def active_features(self, rows: Rows) -> ActiveFeatures:
        codes = self.encoder.encode(rows)
        leaves = self.forest.leaves(codes.tree_inputs)
        items = [(own, self.places(buckets)) for own, buckets in codes.items]
        return ActiveFeatures(codes.bins, codes.tree_inputs, leaves, self.places(codes.buckets), items)

    def margins_of(self, active: ActiveFeatures) -> np.ndarray:
        margins = self.intercept.repeat(active.bins.shape[1], axis=1)
        add_weights(margins, self.dense, self.bin_starts, active.bins)
        add_weights(margins, self.dense, self.leaf_starts, active.leaves)
        add_weights(margins, self.hashed, self.hashed_starts, active.places)
        for items, places in active.items:
            margins += items.sums(self.hashed.take(places, axis=1).T).T
        return margins.T

    def places(self, buckets: np.ndarray) -> np.ndarray:
        return (self.buckets.ranks(buckets) + 1).view(np.uint32)
