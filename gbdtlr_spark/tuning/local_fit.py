"""The linear stage on the sample alone, in the driver's memory."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.gradient_sum import GradientAggregator
from gbdtlr_spark.linear.hessian import Hessian
from gbdtlr_spark.linear.loss import constant_margins, hessian_product, predictions
from gbdtlr_spark.linear.objective import INTERCEPT, LocalObjective, Penalty
from gbdtlr_spark.linear.solver import Problem, solve
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.regularization import Regularization
from gbdtlr_spark.tuning.sample import Sample

_TOLERANCE, _MOST_PASSES = 1e-4, 40
_DENSE_COLUMNS = 1_000  # passes over a sample are cheap, so a smaller dense block pays here


class TunableFit(ABC):
    """One layout's latest solution on some rows, from which each new fit starts."""

    layout: Layout
    boosted: np.ndarray  # (leaves, outputs)
    columns: np.ndarray
    coefficients: np.ndarray
    weight: float  # of the fitting rows
    hessian: Hessian | None = None

    @abstractmethod
    def solve(self, regularization: Regularization) -> None: ...

    @abstractmethod
    def held_sums(self) -> GradientAggregator:
        """The loss and its gradient on the held-out rows."""

    def inverse_hessian_times(self, vector: np.ndarray, penalty: Penalty) -> np.ndarray:
        assert self.hessian is not None
        return self.hessian.plus_penalty(penalty).solve(vector)

    @cached_property
    def bucket_features(self) -> np.ndarray:
        """The id or cross that each hashed column belongs to."""
        first = self.layout.first_bucket
        return self.layout.encoder.hashed.feature_of(self.columns[first:] - first)

    @property
    def precision(self) -> np.ndarray:
        """The summed loss's Hessian along each weight."""
        assert self.hessian is not None
        return self.hessian.diagonal * self.weight

    def penalty(self, regularization: Regularization) -> Penalty:
        return regularization.penalty(self.layout, self.columns, self.boosted, self.weight)


class LocalFit(TunableFit):
    """On the sample."""

    def __init__(self, sample: Sample, layout: Layout, boosted: np.ndarray) -> None:
        self.layout, self.boosted = layout, boosted
        self.counts, block = sample.counts[sample.fit], sample.block(layout)
        self.columns = block.columns
        local = replace(block, columns=np.arange(len(block.columns)))
        self.fit: Block = local.take(sample.fit)
        self.held: Block = local.take(sample.held)
        self.weight = float(self.fit.weights.sum())
        self.coefficients = np.zeros((len(self.columns), boosted.shape[1]))
        totals = np.bincount(self.fit.labels, self.fit.weights, len(sample.rates))
        self.coefficients[INTERCEPT] = constant_margins(totals) - sample.offsets[0]

    def solve(self, regularization: Regularization, tolerance: float = _TOLERANCE) -> None:
        problem = Problem(LocalObjective(self.fit), self.penalty(regularization), self.fit, _DENSE_COLUMNS)
        solution = solve(problem, self.coefficients, tolerance=tolerance, max_passes=_MOST_PASSES, hessian=self.hessian)
        self.coefficients, self.hessian = solution.coefficients, solution.hessian

    def held_sums(self) -> GradientAggregator:
        return LocalObjective(self.held)(self.coefficients, False)

    def inverse_hessian_times(self, vector: np.ndarray, penalty: Penalty) -> np.ndarray:
        """Passes are cheap here, so a few steps of conjugate gradients improve on the approximate Hessian."""
        assert self.hessian is not None
        x, shares, shape = self.fit.matrix.tocsr(), self.fit.weights[:, None] / self.weight, vector.shape
        p, approximate = predictions(self.fit.margins(self.coefficients)), self.hessian.plus_penalty(penalty)

        def hessian(flat: np.ndarray) -> np.ndarray:
            return x.T @ (shares * hessian_product(p, x @ flat.reshape(shape))) + penalty.times(flat.reshape(shape))

        size = (vector.size, vector.size)
        inverse = LinearOperator(size, lambda flat: approximate.solve(flat.reshape(shape)), dtype=float)
        solved = cg(LinearOperator(size, hessian, dtype=float), vector.ravel(), rtol=0.01, maxiter=5, M=inverse)
        return solved[0].reshape(shape)
