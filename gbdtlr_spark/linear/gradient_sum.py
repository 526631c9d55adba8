"""The gradient sum Σ [σ(y wᵀx) − 1] y x, with the loss beside it.

Each partition adds its blocks to an aggregator, and `training/objective.py` has Spark merge the aggregators.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.loss import hessian_diagonal, loss_and_gradient


@dataclass
class GradientAggregator:
    """Weighted totals over rows. Aggregators of different rows can be merged in any order."""

    weight: float
    loss: float
    gradient: np.ndarray  # (columns, outputs)
    hessian: np.ndarray | None  # the Hessian's diagonal, when asked for

    @classmethod
    def zero(cls, shape: tuple[int, ...], with_hessian: bool) -> "GradientAggregator":
        return cls(0.0, 0.0, np.zeros(shape), np.zeros(shape) if with_hessian else None)

    def add_block(self, block: Block, coefficients: np.ndarray) -> "GradientAggregator":
        """Add the block's loss and its gradient sum, Σ [σ(y wᵀx) − 1] y x."""
        weights = block.weights[:, None]
        margins = block.margins(coefficients)
        losses, gradients = loss_and_gradient(margins, block.labels)
        self.weight += float(weights.sum())
        self.loss += float((losses * block.weights).sum())
        block.add_to(self.gradient, block.transposed_product(gradients * weights))
        if self.hessian is not None:
            block.add_to(self.hessian, block.squared().transposed_product(hessian_diagonal(margins) * weights))
        return self

    def merge(self, other: "GradientAggregator") -> "GradientAggregator":
        self.weight += other.weight
        self.loss += other.loss
        self.gradient += other.gradient
        if self.hessian is not None:
            self.hessian += other.hessian
        return self

    def split(self, count: int) -> list["GradientAggregator"]:
        """Into ranges of columns. Each keeps the whole weight and loss."""
        hessians = [None] * count if self.hessian is None else np.array_split(self.hessian, count)
        pairs = zip(np.array_split(self.gradient, count), hessians, strict=True)
        return [GradientAggregator(self.weight, self.loss, gradient, hessian) for gradient, hessian in pairs]

    @classmethod
    def joined(cls, ranges: list["GradientAggregator"]) -> "GradientAggregator":
        hessians = [each.hessian for each in ranges if each.hessian is not None]
        gradient = np.concatenate([each.gradient for each in ranges])
        return cls(ranges[0].weight, ranges[0].loss, gradient, np.concatenate(hessians) if hessians else None)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the nonzero entries, so that network traffic grows with the columns that a partition uses."""
        arrays = [each for each in (self.gradient, self.hessian) if each is not None]
        used = np.logical_or.reduce([each != 0 for each in arrays]).ravel()
        values = [np.compress(used, each) for each in arrays]
        return _unpickled, (self.weight, self.loss, self.gradient.shape, np.packbits(used), values)


def _unpickled(
    weight: float, loss: float, shape: tuple[int, int], used: np.ndarray, values: list[Any]
) -> GradientAggregator:
    sums = GradientAggregator.zero(shape, with_hessian=len(values) == 2)
    sums.weight, sums.loss = weight, loss
    indices = np.flatnonzero(np.unpackbits(used).view(bool))
    for array, nonzero in zip((sums.gradient, sums.hessian), values, strict=False):
        array.ravel()[indices] = nonzero  # type: ignore[union-attr]
    return sums
