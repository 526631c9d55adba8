"""A block of rows: a sparse matrix with its labels and weights."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.linear.loss import hessian_product
from gbdtlr_spark.linear.one_hot import OneHotMatrix

BLOCK_ENTRIES = 12_000_000  # enough to hide the cost of a block's columns, while its margins stay in the cache


@dataclass(frozen=True)
class Block:
    """The solver's unit of data. The matrix has only the columns that these rows use."""

    matrix: OneHotMatrix | csr_array
    columns: np.ndarray  # which of the model's columns each of the matrix's columns is; increasing
    labels: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | None = None  # added to the margins: (rows or 1, outputs)

    def __len__(self) -> int:
        return len(self.labels)

    def margins(self, coefficients: np.ndarray) -> np.ndarray:
        margins = self.matrix @ coefficients.take(self.columns, axis=0)
        return margins if self.offsets is None else margins + self.offsets

    def transposed_product(self, values: np.ndarray) -> np.ndarray:
        """(rows, outputs) in. Out: Σ value · x over the rows, with a line for each of `columns`."""
        return (values.T @ self.matrix).T

    def hessian_product(self, predictions: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """The Hessian of the rows' weighted sum of losses, times a vector with the shape of the coefficients."""
        change = hessian_product(predictions, self.matrix @ vector.take(self.columns, axis=0))
        product = np.zeros(vector.shape)
        self.add_to(product, self.transposed_product(change * self.weights[:, None]))
        return product

    def squared(self) -> "Block":
        return replace(self, matrix=self.matrix.power(2))

    def add_to(self, totals: np.ndarray, sums: np.ndarray) -> None:
        """Add `sums`, which have a line for each of `columns`, to those lines of the model's `totals`."""
        _add_at(totals, self.columns.astype(np.int32), np.ascontiguousarray(sums, np.float64))

    def take(self, rows: slice | np.ndarray) -> "Block":
        offsets = self.offsets if self.offsets is None or len(self.offsets) == 1 else self.offsets[rows]
        return Block(self.matrix[rows], self.columns, self.labels[rows], self.weights[rows], offsets)


@compiled
def _add_at(totals: np.ndarray, lines: np.ndarray, sums: np.ndarray) -> None:
    for at, line in enumerate(lines):
        if not 0 <= line < len(totals):
            raise IndexError("A block has a column that the model lacks.")
        for output in range(totals.shape[1]):
            totals[line, output] += sums[at, output]
