"""Coefficients that must keep an order, as the bins of a monotone column must. For one output only."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, cholesky, solve_triangular
from scipy.optimize import nnls


@dataclass(frozen=True)
class Ordering:
    """Along each chain of columns, no coefficient is below the one before it. The intercept is in no chain."""

    chains: Sequence[np.ndarray]
    pairs: np.ndarray | None = None  # (2, pairs) of a lower and a higher column, which only rounding could reverse

    @property
    def columns(self) -> np.ndarray:
        return np.concatenate(self.chains)

    def push(self, values: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        """The force f for which `values` + `inverse` @ f is the nearest ordered point, in the metric `inverse`⁻¹.

        All three are on `columns`. The dual problem has one multiplier for each step, and none may be negative.
        """
        steps = block_diag(*(np.diff(np.eye(len(chain)), axis=0) for chain in self.chains))
        if (steps @ values >= 0).all():
            return np.zeros(len(values))
        gram = steps @ inverse @ steps.T
        root = cholesky(gram + np.diag(1e-10 * gram.diagonal()))
        target = -solve_triangular(root, steps @ values, trans="T")
        return steps.T @ nnls(root, target, maxiter=100 * len(steps))[0]

    def projected(self, coefficients: np.ndarray) -> np.ndarray:
        """The nearest ordered point."""
        point = coefficients.copy()
        for chain in self.chains:
            point[chain, 0] += Ordering([chain]).push(point[chain, 0], np.eye(len(chain)))
        return self.snapped(point)

    def snapped(self, coefficients: np.ndarray) -> np.ndarray:
        """Exactly ordered, for a point that is so up to rounding."""
        point = coefficients.copy()
        for chain in self.chains:
            point[chain] = np.maximum.accumulate(point[chain], axis=0)
        if self.pairs is not None:
            raise_to_order(point[:, 0], self.pairs)
        return point


def raise_to_order(values: np.ndarray, pairs: np.ndarray) -> None:
    """In place, raise each pair's second value to its first."""
    lower, higher = pairs
    while (values[lower] > values[higher]).any():
        np.maximum.at(values, higher, values[lower])
