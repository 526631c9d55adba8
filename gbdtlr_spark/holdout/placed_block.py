"""A block for the solver that knows its rows' places, so that old rows can fade and negatives can be drawn."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_spark.holdout.sample import offsets_for
from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.values.row_hash import uniform

Weighting = Callable[[np.ndarray], np.ndarray]  # from rows' places to factors for their weights

_THINNING_SALT = 4


@dataclass(frozen=True)
class PlacedBlock:
    block: Block
    places: np.ndarray
    keys: np.ndarray

    def weighted(self, weighting: Weighting) -> Block:
        return replace(self.block, weights=self.block.weights * weighting(self.places))

    def balanced(self, factors: np.ndarray) -> "PlacedBlock":
        """With each class's weights multiplied by its factor, and an offset that makes up for that."""
        weights = self.block.weights * factors[self.block.labels]
        return replace(self, block=self._shifted(replace(self.block, weights=weights), factors))

    def thinned(self, chances: np.ndarray) -> "PlacedBlock":
        """With each class's rows drawn at its chance. An offset makes up for that, so the weights stay as they are."""
        rows = np.flatnonzero(uniform(self.keys, _THINNING_SALT) < chances[self.block.labels])
        return PlacedBlock(self._shifted(self.block.take(rows), chances), self.places[rows], self.keys[rows])

    @staticmethod
    def _shifted(block: Block, factors: np.ndarray) -> Block:
        earlier = 0.0 if block.offsets is None else block.offsets
        return replace(block, offsets=earlier + offsets_for(factors))
