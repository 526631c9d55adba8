"""The new means of one step of the update, by the solver that training uses."""

import numpy as np

from gbdtlr_spark.linear.gradient_sum import GradientAggregator
from gbdtlr_spark.linear.objective import Objective, Penalty
from gbdtlr_spark.linear.solver import Problem, solve

_TOLERANCE = 0.01  # of the decrease that the first step predicts
_MOST_PASSES = 30


class Fit:
    """The batch's objective, which remembers its last pass so that none is repeated."""

    def __init__(self, objective: Objective, start: np.ndarray) -> None:
        self._objective = objective
        self._at, self._sums = start, objective(start, True)
        self.passes = 1

    def __call__(self, coefficients: np.ndarray, with_hessian: bool) -> GradientAggregator:
        if coefficients is not self._at or (with_hessian and self._sums.hessian is None):
            self._at, self._sums = coefficients, self._objective(coefficients, with_hessian)
            self.passes += 1
        return self._sums

    def solved(self, centre: np.ndarray, precision: np.ndarray, l1: float) -> tuple[np.ndarray, GradientAggregator]:
        """The new means under that prior, and the batch's sums there, with the Hessian's diagonal."""
        first = self._sums
        penalty = Penalty(precision / first.weight, l1 / first.weight, centre)
        # A small batch can lower its loss by very little, so a tolerance relative to the loss would ignore it.
        decrease = float(np.sum(np.square(first.gradient) / (precision + first.hessian)))
        tolerance = _TOLERANCE * min(decrease / max(first.loss, 1e-300), _TOLERANCE)
        means = solve(Problem(self, penalty), self._at, tolerance=tolerance, max_passes=_MOST_PASSES).coefficients
        return means, self(means, True)
