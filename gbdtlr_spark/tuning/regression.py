"""One layout's logistic regression on some rows, wherever they are. Each fit starts from the last one's solution."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from gbdtlr_spark.holdout.observations import Fading
from gbdtlr_spark.holdout.placed_block import PlacedBlock, Weighting
from gbdtlr_spark.holdout.sample import Sample, offsets_for
from gbdtlr_spark.linear.hessian import Hessian
from gbdtlr_spark.linear.loss import constant_margins, predictions
from gbdtlr_spark.linear.objective import INTERCEPT, LocalObjective, Objective, Penalty
from gbdtlr_spark.linear.solver import Problem, Solution, solve
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.monotone import ordering_of
from gbdtlr_spark.model.monotone_trees import monotone_trees
from gbdtlr_spark.model.regularization import Regularization

SEARCH_TOLERANCE, _SEARCH_PASSES = 2e-4, 40  # held-out losses are noisier than that
_DENSE_COLUMNS = 1_000  # passes over a sample are cheap, so a smaller dense block of the Hessian pays here
_CG_STEPS = 5  # they bring a hypergradient within a few percent, and only its sign is used


@dataclass(frozen=True)
class Hyperparameters:
    regularization: Regularization
    fading_rate: float = 0.0


@dataclass(frozen=True)
class FittingRows:
    objective: Callable[[Weighting], Objective]
    sample: PlacedBlock  # some of the rows, weighted to stand for all
    now: float = 1.0  # the place of the latest


class Regression:
    def __init__(
        self, layout: Layout, boosted: np.ndarray, columns: np.ndarray, rows: FittingRows, held: Objective
    ) -> None:
        """`boosted` has the leaves' values from boosting, as (leaves, outputs). `columns` are those that occur."""
        self.layout, self.boosted, self.columns, self.rows, self.held = layout, boosted, columns, rows, held
        self.ordering = ordering_of(layout)
        self.coefficients = np.zeros((len(columns), boosted.shape[1]))
        self.hessian: Hessian | None = None
        self.dense_columns = _DENSE_COLUMNS
        self.on_pass: Callable[[int, float], None] | None = None
        self._is_fixed = np.zeros(len(columns), bool)
        is_monotone = monotone_trees(layout.forest, layout.encoder.directions)
        self._is_fixed[layout.first_leaf : layout.first_bucket] = is_monotone.repeat(layout.forest.leaf_sizes)
        self._sample = rows.sample.block

    def solve(
        self, chosen: Hyperparameters, tolerance: float = SEARCH_TOLERANCE, max_passes: int = _SEARCH_PASSES
    ) -> Solution:
        fading = self.fading(chosen)
        self._sample = self.rows.sample.weighted(fading)
        penalty = self.penalty(chosen.regularization)
        means = 0.0 if penalty.centre is None else penalty.centre  # where the penalty holds a monotone tree's leaves
        self.coefficients = np.where(self._is_fixed[:, None], means, self.coefficients)
        solution = solve(
            Problem(self.rows.objective(fading), penalty, self._sample, self.dense_columns, self.ordering),
            self.coefficients,
            tolerance=tolerance,
            max_passes=max_passes,
            hessian=self.hessian,
            on_pass=self.on_pass,
        )
        self.coefficients, self.hessian = solution.coefficients, solution.hessian
        return solution

    def start_from(self, other: "Regression") -> None:
        """`other` has the same encoder. Its leaves' weights count only if it has these trees."""
        columns, coefficients = other.columns.copy(), other.coefficients
        columns[other.layout.first_bucket :] += self.layout.first_bucket - other.layout.first_bucket
        places = np.minimum(self.columns.searchsorted(columns), len(self.columns) - 1)
        occurs = self.columns[places] == columns
        self.coefficients[places[occurs]] = coefficients[occurs]

    def fading(self, chosen: Hyperparameters) -> Fading:
        return Fading(chosen.fading_rate, self.rows.now)

    @property
    def weight(self) -> float:
        """Of the fitting rows, as they last faded."""
        return float(self._sample.weights.sum())

    @property
    def precision(self) -> np.ndarray:
        """The summed loss's Hessian along each weight."""
        assert self.hessian is not None
        return self.hessian.diagonal * self.weight

    @cached_property
    def bucket_features(self) -> np.ndarray:
        """The id or cross that each hashed column belongs to."""
        first = self.layout.first_bucket
        return self.layout.encoder.hashed.feature_of(self.columns[first:] - first)

    def penalty(self, regularization: Regularization) -> Penalty:
        return regularization.penalty(self.layout, self.columns, self.boosted, self.weight)

    def inverse_hessian_times(self, vector: np.ndarray, penalty: Penalty) -> np.ndarray:
        assert self.hessian is not None
        return self.hessian.plus_penalty(penalty).solve(vector)


class SampleRegression(Regression):
    """On the sample's fitting rows, in the driver's memory."""

    def __init__(self, sample: Sample, layout: Layout, boosted: np.ndarray) -> None:
        fit, held = sample.fit.observations, sample.held.observations
        whole = layout.block(sample.all.rows, sample.observations.labels, sample.observations.weights)
        self.whole_block = whole
        local = replace(whole, columns=np.arange(len(whole.columns)))
        drawn = replace(local.take(slice(0, len(fit))), offsets=offsets_for(sample.chances))
        placed = PlacedBlock(drawn, fit.places, fit.keys).balanced(sample.balance)
        self.fit_block = placed.block
        self.held_block = replace(local.take(slice(len(fit), None)), weights=held.evidence_weights)
        rows = FittingRows(lambda weighting: LocalObjective(placed.weighted(weighting)), placed)
        super().__init__(layout, boosted, whole.columns, rows, LocalObjective(self.held_block))
        self.coefficients[INTERCEPT] = constant_margins(np.bincount(fit.labels, fit.true_weights, sample.classes))

    def held_margins(self) -> np.ndarray:
        return self.held_block.margins(self.coefficients)

    def inverse_hessian_times(self, vector: np.ndarray, penalty: Penalty) -> np.ndarray:
        """Passes are cheap here, so a few steps of conjugate gradients improve on the approximate Hessian."""
        assert self.hessian is not None
        p = predictions(self._sample.margins(self.coefficients))
        approximate = self.hessian.plus_penalty(penalty)

        def times_hessian(flat: np.ndarray) -> np.ndarray:
            step = flat.reshape(vector.shape)
            return self._sample.hessian_product(p, step) / self.weight + penalty.times(step)

        size = (vector.size, vector.size)
        hessian = LinearOperator(size, times_hessian, dtype=float)
        inverse = LinearOperator(size, lambda flat: approximate.solve(flat.reshape(vector.shape)), dtype=float)
        solved, _ = cg(hessian, vector.ravel(), rtol=0.01, maxiter=_CG_STEPS, M=inverse)
        return solved.reshape(vector.shape)
