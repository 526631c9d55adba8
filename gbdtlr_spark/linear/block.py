"""A block of rows, the sums over it, and how sums merge."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gbdtlr_spark.linear.loss import bend, loss_and_slope

BLOCK_ENTRIES = 3_000_000  # large enough to hide Spark's cost for each record, small enough to unpack fast


@lru_cache(maxsize=1)
def _ones() -> np.ndarray:
    return np.ones(BLOCK_ENTRIES)


@dataclass(frozen=True)
class OneHots:
    """A 0/1 matrix in which each row has one 1 for each feature, at a tenth of the size of a CSR matrix."""

    codes: np.ndarray  # (rows, leaves and bins), mostly bytes: the column, counted from `starts`
    starts: np.ndarray  # (leaves and bins,) int32
    hashed: np.ndarray  # (rows, ids and crosses) int32: the column itself
    width: int

    def __getitem__(self, rows: slice | np.ndarray) -> "OneHots":
        return replace(self, codes=self.codes[rows], hashed=self.hashed[rows])

    def tocsr(self) -> csr_array:
        rows, coded = self.codes.shape
        indices = np.empty((rows, coded + self.hashed.shape[1]), np.int32)
        np.add(self.codes, self.starts, out=indices[:, :coded])
        indices[:, coded:] = self.hashed
        ones = _ones()[: indices.size] if indices.size <= BLOCK_ENTRIES else np.ones(indices.size)
        bounds = np.arange(rows + 1, dtype=np.int32) * np.int32(indices.shape[1])
        return csr_array((ones, indices.ravel(), bounds), shape=(rows, self.width))


@dataclass(frozen=True)
class Block:
    """Rows ready for arithmetic. The matrix has only the columns that these rows use."""

    matrix: OneHots | csr_array
    columns: np.ndarray  # which of the model's columns each of the matrix's columns is; rising
    labels: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | None = None  # added to the margins: (rows or 1, outputs)

    def __len__(self) -> int:
        return len(self.labels)

    def unpacked(self) -> "Block":
        return replace(self, matrix=self.matrix.tocsr())

    def margins(self, coefficients: np.ndarray) -> np.ndarray:
        margins = self.matrix.tocsr() @ coefficients.take(self.columns, axis=0)
        return margins if self.offsets is None else margins + self.offsets

    def take(self, rows: slice | np.ndarray) -> "Block":
        offsets = self.offsets if self.offsets is None or len(self.offsets) == 1 else self.offsets[rows]
        return Block(self.matrix[rows], self.columns, self.labels[rows], self.weights[rows], offsets)


@dataclass
class Sums:
    """Weighted totals over rows. Those of different rows add up, in any order."""

    weight: float
    loss: float
    gradient: np.ndarray  # (columns, outputs)
    curvature: np.ndarray | None  # the Hessian's diagonal, when asked for

    @classmethod
    def zero(cls, shape: tuple[int, ...], with_curvature: bool) -> "Sums":
        return cls(0.0, 0.0, np.zeros(shape), np.zeros(shape) if with_curvature else None)

    def add_block(self, block: Block, coefficients: np.ndarray) -> "Sums":
        """Add the block's loss and its gradient sum, Σ [σ(y wᵀx) − 1] y x."""
        rows = block.unpacked()
        x, weights = rows.matrix.tocsr(), block.weights[:, None]
        margins = rows.margins(coefficients)
        losses, slopes = loss_and_slope(margins, block.labels)
        self.weight += float(weights.sum())
        self.loss += float((losses * block.weights).sum())
        self.gradient[block.columns] += x.T @ (slopes * weights)
        if self.curvature is not None:
            squares = x if (x.data == 1).all() else x.power(2)
            self.curvature[block.columns] += squares.T @ (bend(margins) * weights)
        return self

    def merge(self, other: "Sums") -> "Sums":
        self.weight += other.weight
        self.loss += other.loss
        self.gradient += other.gradient
        if self.curvature is not None:
            self.curvature += other.curvature
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Travel without the zeros, so that traffic follows the columns that a partition has."""
        arrays = [each for each in (self.gradient, self.curvature) if each is not None]
        used = np.logical_or.reduce([each != 0 for each in arrays]).ravel()
        values = [np.compress(used, each) for each in arrays]
        return _arrived, (self.weight, self.loss, self.gradient.shape, np.packbits(used), values)


def _arrived(weight: float, loss: float, shape: tuple[int, int], used: np.ndarray, values: list[Any]) -> Sums:
    sums = Sums.zero(shape, with_curvature=len(values) == 2)
    sums.weight, sums.loss = weight, loss
    places = np.flatnonzero(np.unpackbits(used).view(bool))
    for array, nonzero in zip((sums.gradient, sums.curvature), values, strict=False):
        array.ravel()[places] = nonzero  # type: ignore[union-attr]
    return sums
