"""What a backend is asked to grow."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gbdtlr_spark.trees.forest import Forest

FEATURE_SHARE = 0.5  # that each split may choose from: the trees then differ more, and grow faster


@dataclass(frozen=True)
class Round:
    inputs: np.ndarray  # (features, rows) uint8
    arities: dict[int, int]  # the features that are categories, with their numbers of levels
    labels: np.ndarray  # 0 or 1
    weights: np.ndarray
    row_share: float  # that each tree is grown on
    count: int
    depth: int
    step: float  # the learning rate, as a share of a Newton step
    seed: int

    @property
    def leaf_rows(self) -> int:
        """The fewest in a leaf."""
        return int(np.clip(len(self.labels) // 100, 1, 10))


class Backend(Protocol):
    def grow(self, round: Round) -> Forest:
        """Only the splits count: boosting sets the leaves' values itself."""
