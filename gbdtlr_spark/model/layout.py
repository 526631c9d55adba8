"""The columns of the logistic regression: the intercept, then bins, then leaves, then hashed buckets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.linear.one_hot import OneHotMatrix
from gbdtlr_spark.trees.forest import Forest
from gbdtlr_spark.values.pickling import WithoutCaches
from gbdtlr_spark.values.rows import Rows


@dataclass(frozen=True)
class Layout(WithoutCaches):
    encoder: Encoder
    forest: Forest

    @cached_property
    def bin_starts(self) -> np.ndarray:
        sizes = self.encoder.bins.sizes
        return INTERCEPT + 1 + np.cumsum(sizes) - sizes

    @cached_property
    def first_leaf(self) -> int:
        return INTERCEPT + 1 + int(self.encoder.bins.sizes.sum())

    @property
    def first_bucket(self) -> int:
        return self.first_leaf + self.forest.leaf_count

    @property
    def width(self) -> int:
        return self.first_bucket + self.encoder.hashed.total

    @property
    def ones_per_row(self) -> int:
        return 1 + len(self.bin_starts) + len(self.forest) + len(self.encoder.single)

    def block(self, rows: Rows, labels: np.ndarray, weights: np.ndarray) -> Block:
        """`matrix` for the solver: with every column before `first_bucket`, and the buckets that these rows use."""
        matrix, columns = self.matrix(rows).narrowed(self.first_bucket)
        return Block(matrix, columns, labels.astype(np.uint8), weights)

    def matrix(self, rows: Rows) -> OneHotMatrix:
        """Each row's leaves, joined with its own features, in all `width` columns."""
        codes = self.encoder.encode(rows)
        leaves = self.forest.leaves(codes.tree_inputs)
        small = np.concatenate([np.zeros((1, len(rows)), np.uint8), codes.bins, leaves])
        starts = np.concatenate([[INTERCEPT], self.bin_starts, self.first_leaf + self.forest.leaf_starts])
        shape = (len(rows), self.width)
        lists = [
            csr_array((items.values.astype(np.float32), buckets + self.first_bucket, items.bounds.copy()), shape)
            for items, buckets in codes.items
        ]
        for each in lists:
            each.sum_duplicates()  # also sorts them, without which a sum would take an array as long as the width
        items = sum(lists[1:], lists[0]) if lists else None
        return OneHotMatrix(small, starts.astype(np.int32), codes.buckets + self.first_bucket, self.width, items)
