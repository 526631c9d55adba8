"""How strongly each group of weights is held back."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array

from gbdtlr_spark.linear.objective import Penalty
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.monotone_trees import monotone_trees

_FIXED = 1e9  # times the leaves' penalty: it holds a monotone tree's leaves at their prior means, which are in order


@dataclass(frozen=True)
class Regularization:
    """Penalties on the scale of the summed loss, where they are priors and suit any number of rows."""

    numbers: np.ndarray  # for each number, on its bins
    smoothness: np.ndarray  # for each number, on the steps between its neighbouring bins
    hashed: np.ndarray  # for each id and cross
    leaves: float
    leaf_prior_scale: float  # leaves are pulled toward this share of their boosted values, not toward zero
    l1: float = 0.0

    @classmethod
    def uniform(cls, strength: float, layout: Layout) -> "Regularization":
        numbers = np.full(len(layout.bin_starts), strength)
        return cls(numbers, 0 * numbers, np.full(len(layout.encoder.hashed), strength), strength, 0.0)

    def scaled(self, by: float) -> "Regularization":
        arrays = (self.numbers * by, self.smoothness * by, self.hashed * by)
        return Regularization(*arrays, self.leaves * by, self.leaf_prior_scale, self.l1 * by)

    def ridge(self, layout: Layout, columns: np.ndarray) -> np.ndarray:
        """The L2 strength of each column, as (columns, 1). `columns` rise, and lack none before the buckets."""
        features = layout.encoder.hashed.feature_of(columns[layout.first_bucket :] - layout.first_bucket)
        bins = self.numbers.repeat(layout.encoder.bins.sizes)
        is_monotone = monotone_trees(layout.forest, layout.encoder.directions)
        leaves = np.where(is_monotone, _FIXED * max(self.leaves, 1.0), self.leaves).repeat(layout.forest.leaf_sizes)
        return np.concatenate([[0.0], bins, leaves, self.hashed[features]])[:, None]

    def roughness(self, layout: Layout) -> csr_array:
        """wᵀRw sums the squared steps between neighbouring bins, each times its number's smoothness."""
        sizes = layout.encoder.bins.sizes
        ties = np.append(0.0, self.smoothness.repeat(sizes))  # between each column and the next
        ties[layout.bin_starts] = ties[layout.bin_starts + sizes - 1] = 0.0  # the missing bin, and the last
        diagonals = [ties + np.roll(ties, 1), -ties[:-1], -ties[:-1]]
        return diags_array(diagonals, offsets=[0, 1, -1], shape=(len(ties), len(ties))).tocsr()

    def penalty(self, layout: Layout, columns: np.ndarray, boosted: np.ndarray, weight: float) -> Penalty:
        """The penalty for the mean loss of rows of that total weight. `boosted` is (leaves, outputs)."""
        centre = None
        if self.leaf_prior_scale:
            centre = np.zeros((len(columns), boosted.shape[1]))
            centre[layout.first_leaf : layout.first_bucket] = self.leaf_prior_scale * boosted
        coupling = self.roughness(layout) / weight if self.smoothness.any() else None
        return Penalty(self.ridge(layout, columns) / weight, self.l1 / weight, centre, coupling)
