"""The columns of the logistic regression: the intercept, then bins, then leaves, then hashed slots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.features.rows import Rows
from gbdtlr_spark.linear.block import Block, OneHots
from gbdtlr_spark.linear.columns import ColumnSet
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.trees.forest import Forest


@dataclass(frozen=True)
class Layout:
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
    def first_slot(self) -> int:
        return self.first_leaf + self.forest.leaf_count

    @property
    def width(self) -> int:
        return self.first_slot + self.encoder.slots.total

    @property
    def ones_per_row(self) -> int:
        return 1 + len(self.bin_starts) + len(self.forest) + len(self.encoder.slots)

    def block(self, rows: Rows, labels: np.ndarray, weights: np.ndarray) -> Block:
        """Join each row's leaves with its own features. The block has every column before `first_slot`."""
        codes = self.encoder.encode(rows)
        constant = np.zeros((1, len(rows)), np.uint8)
        small = np.concatenate([constant, codes.bins, self.forest.leaves(codes.tree_inputs)])
        starts = np.concatenate([[INTERCEPT], self.bin_starts, self.first_leaf + self.forest.leaf_starts])
        used = ColumnSet.of(codes.slots, self.encoder.slots.total)
        for slots in codes.slots:
            slots[:] = used.ranks(slots) + self.first_slot
        columns = np.concatenate([np.arange(self.first_slot), used.members() + self.first_slot], dtype=np.int32)
        matrix = OneHots(small.T.copy(), starts.astype(np.int32), codes.slots.T.copy(), len(columns))
        return Block(matrix, columns, labels.astype(np.uint8), weights)
