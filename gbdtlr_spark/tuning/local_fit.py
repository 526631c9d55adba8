"""The linear stage on the sample alone, in the driver's memory."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.curvature import Curvature
from gbdtlr_spark.linear.loss import constant_margins, loss_and_slope
from gbdtlr_spark.linear.objective import INTERCEPT, LocalObjective, Penalty
from gbdtlr_spark.linear.solver import Problem, solve
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.strengths import Strengths
from gbdtlr_spark.tuning.sample import Sample

_TOLERANCE, _MOST_PASSES = 1e-4, 40
_DENSE_COLUMNS = 1_000  # passes over a sample are cheap, so a smaller dense block pays here


class LocalFit:
    """One layout's rows, and the latest solution on them, from which each new fit starts."""

    def __init__(self, sample: Sample, layout: Layout, boosted: np.ndarray) -> None:
        self.layout, self.boosted = layout, boosted
        block = sample.block(layout)
        self.columns = block.columns
        local = replace(block, columns=np.arange(len(block.columns)))
        self.fit: Block = local.take(sample.fit).unpacked()
        self.held: Block = local.take(sample.held).unpacked()
        self.weight = float(self.fit.weights.sum())
        self.coefficients = np.zeros((len(self.columns), boosted.shape[1]))
        totals = np.bincount(self.fit.labels, self.fit.weights, len(sample.rates))
        self.coefficients[INTERCEPT] = constant_margins(totals) - sample.offsets[0]
        self.curvature: Curvature | None = None

    @cached_property
    def slot_features(self) -> np.ndarray:
        """The id or cross that each hashed column belongs to."""
        first = self.layout.first_slot
        return self.layout.encoder.slots.feature_of(self.columns[first:] - first)

    @property
    def evidence(self) -> np.ndarray:
        """The summed loss's curvature along each weight."""
        assert self.curvature is not None
        return self.curvature.diagonal * self.weight

    def penalty(self, strengths: Strengths) -> Penalty:
        return strengths.penalty(self.layout, self.columns, self.boosted, self.weight)

    def solve(self, strengths: Strengths, tolerance: float = _TOLERANCE) -> None:
        problem = Problem(LocalObjective(self.fit), self.penalty(strengths), self.fit, _DENSE_COLUMNS)
        solution = solve(
            problem, self.coefficients, tolerance=tolerance, max_passes=_MOST_PASSES, curvature=self.curvature
        )
        self.coefficients, self.curvature = solution.coefficients, solution.curvature

    def held_loss(self) -> tuple[float, np.ndarray]:
        """The mean validation loss, and its gradient."""
        losses, slopes = loss_and_slope(self.held.margins(self.coefficients), self.held.labels)
        shares = self.held.weights / self.held.weights.sum()
        return float(losses @ shares), self.held.matrix.tocsr().T @ (slopes * shares[:, None])
