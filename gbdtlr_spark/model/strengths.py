"""How strongly each group of weights is held back."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from gbdtlr_spark.linear.objective import INTERCEPT, Penalty
from gbdtlr_spark.model.layout import Layout


@dataclass(frozen=True)
class Strengths:
    """Penalties on the scale of the summed loss, where they are priors and suit any number of rows."""

    numbers: float
    smoothness: float  # on the difference between neighbouring bins
    leaves: float
    trust: float  # leaves are pulled toward this share of their boosted values, not toward zero
    hashed: tuple[float, ...]  # for each id and cross
    l1: float = 0.0

    @classmethod
    def uniform(cls, strength: float, layout: Layout) -> "Strengths":
        return cls(strength, 0.0, strength, 0.0, (strength,) * len(layout.encoder.slots))

    def scaled(self, factor: float) -> "Strengths":
        names = ("numbers", "smoothness", "leaves", "l1")
        scaled = {name: getattr(self, name) * factor for name in names}
        return replace(self, hashed=tuple(strength * factor for strength in self.hashed), **scaled)

    def ridge(self, layout: Layout, columns: np.ndarray) -> np.ndarray:
        """The L2 strength of each column, as (columns, 1). `columns` rise, and lack none before the slots."""
        ridge = np.empty(len(columns))
        ridge[: layout.first_leaf], ridge[layout.first_leaf :] = self.numbers, self.leaves
        features = layout.encoder.slots.feature_of(columns[layout.first_slot :] - layout.first_slot)
        ridge[layout.first_slot :] = np.take(self.hashed, features)
        ridge[INTERCEPT] = 0.0
        return ridge[:, None]

    def penalty(self, layout: Layout, columns: np.ndarray, boosted: np.ndarray, weight: float) -> Penalty:
        """The penalty for the mean loss of rows of that total weight. `boosted` is (leaves, outputs)."""
        centre = None
        if self.trust:
            centre = np.zeros((len(columns), boosted.shape[1]))
            centre[layout.first_leaf : layout.first_slot] = self.trust * boosted
        coupling = roughness(layout) * (self.smoothness / weight) if self.smoothness else None
        return Penalty(self.ridge(layout, columns) / weight, self.l1 / weight, centre, coupling)


def roughness(layout: Layout) -> csr_array:
    """wᵀRw sums the squared steps between neighbouring bins. Finer bins are tied more tightly."""
    ties = np.zeros(layout.first_leaf)  # between each column and the next
    for start, size in zip(layout.bin_starts, layout.encoder.bins.sizes, strict=True):
        ties[start + 1 : start + size - 1] = (size - 1) / 16  # the missing bin has no neighbour
    shape = (len(ties), len(ties))
    return diags_array([ties + np.roll(ties, 1), -ties[:-1], -ties[:-1]], offsets=[0, 1, -1], shape=shape).tocsr()
