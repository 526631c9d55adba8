"""An approximate Hessian: the preconditioner, which trades work on the driver for fewer passes over the data.

Leaves of different trees overlap heavily, so the columns with the largest diagonal get a dense block, estimated
from sample rows. All other columns get the Hessian's exact diagonal. With several outputs, each has its own block.

A row has dozens of rare ids, so moving them all together acts like moving the intercept, which a diagonal
misses by that factor. Those columns are therefore centred: the matrix is Tᵀ M T, where T adds their mean
effect to the intercept.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.blas import dtrsv

from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.gram import gram
from gbdtlr_spark.linear.loss import hessian_diagonal
from gbdtlr_spark.linear.objective import INTERCEPT, Penalty

DENSE_COLUMNS = 3_000
ROWS_PER_DENSE_COLUMN = 8
MIN_ROWS = 10_000


@dataclass(frozen=True)
class DenseBlock:
    columns: np.ndarray
    matrix: np.ndarray


@dataclass(frozen=True)
class Hessian:
    """A symmetric positive definite matrix over (columns, outputs) arrays: dense on some columns, else diagonal."""

    diagonal: np.ndarray
    blocks: tuple[DenseBlock, ...] = ()  # one for each output, or none
    means: np.ndarray | None = None  # like `diagonal`: each centred column's mean, and zero for the others

    def plus_diagonal(self, extra: np.ndarray) -> "Hessian":
        """Exact if the intercept gets nothing."""
        extra = np.broadcast_to(extra, self.diagonal.shape)
        blocks = []
        for output, block in enumerate(self.blocks):
            matrix = block.matrix.copy()
            matrix[np.diag_indices_from(matrix)] += extra[block.columns, output]
            blocks.append(DenseBlock(block.columns, matrix))
        return replace(self, diagonal=self.diagonal + extra, blocks=tuple(blocks))

    def plus_penalty(self, penalty: Penalty) -> "Hessian":
        """The Hessian of the whole objective, kept above zero for columns that nothing constrains."""
        extra = penalty.l2 + np.where(self.diagonal + penalty.l2 > 0, 0.0, 1.0)
        if penalty.coupling is None:
            return self.plus_diagonal(extra)
        coupled = penalty.coupling.shape[0]
        extra[:coupled] += penalty.coupling.diagonal()[:, None]
        total = self.plus_diagonal(extra)
        for block in total.blocks:
            inside = block.columns[block.columns < coupled]
            couplings = penalty.coupling[inside][:, inside].tocoo()
            off_diagonal = couplings.row != couplings.col
            block.matrix[couplings.row[off_diagonal], couplings.col[off_diagonal]] += couplings.data[off_diagonal]
        return total

    def times(self, vector: np.ndarray) -> np.ndarray:
        if self.means is not None:
            vector = vector.copy()
            vector[INTERCEPT] += np.einsum("ij,ij->j", self.means, vector)
        product = self.diagonal * vector
        for output, block in enumerate(self.blocks):
            product[block.columns, output] = block.matrix @ vector[block.columns, output]
        return product if self.means is None else product + self.means * product[INTERCEPT]

    def solve(self, vector: np.ndarray) -> np.ndarray:
        if self.means is not None:
            vector = vector - self.means * vector[INTERCEPT]
        solution = vector / self.diagonal
        for output, (block, (lower, _)) in enumerate(zip(self.blocks, self._factors, strict=True)):
            halfway = dtrsv(lower, vector[block.columns, output], lower=True)  # `cho_solve` is slow for one vector
            solution[block.columns, output] = dtrsv(lower, halfway, lower=True, trans=True)
        if self.means is not None:
            solution[INTERCEPT] -= np.einsum("ij,ij->j", self.means, solution)
        return solution

    def inverse_on(self, columns: np.ndarray) -> np.ndarray:
        """Those rows and columns of the first output's inverse. The intercept is not among them."""
        inverse = np.diag(1 / self.diagonal[columns, 0])
        for block, factor in zip(self.blocks[:1], self._factors, strict=False):
            inside = np.flatnonzero(np.isin(columns, block.columns))
            units = (block.columns[:, None] == columns[inside]).astype(np.float64)
            inverse[np.ix_(inside, inside)] = units.T @ cho_solve(factor, units, check_finite=False)
        return inverse

    @cached_property
    def _factors(self) -> list[tuple[np.ndarray, bool]]:
        return [cho_factor(block.matrix.T, lower=True, check_finite=False) for block in self.blocks]


def measure_hessian(
    diagonal: np.ndarray, sample: Block | None, coefficients: np.ndarray, dense_columns: int
) -> Hessian:
    """Join the mean loss's exact `diagonal` with dense blocks from `sample`, both taken at `coefficients`."""
    if sample is None or not sample.weights.any():
        return Hessian(diagonal)
    row_hessians = hessian_diagonal(sample.margins(coefficients)) * (sample.weights / sample.weights.sum())[:, None]
    outputs = diagonal.shape[1]
    size = min(int(dense_columns / np.sqrt(outputs)), len(sample.columns))
    blocks = []
    for output in range(outputs):
        exact = diagonal[sample.columns, output]
        largest = np.sort(np.argsort(-exact, kind="stable")[:size])
        matrix = _sampled_hessian(sample, largest, row_hessians[:, output], exact[largest])
        blocks.append(DenseBlock(sample.columns[largest], matrix))
    return Hessian(diagonal, tuple(blocks), _means(diagonal, blocks, sample))


def _means(diagonal: np.ndarray, blocks: list[DenseBlock], sample: Block) -> np.ndarray | None:
    """A 0/1 column's mean is its diagonal entry over the intercept's. Other kinds of column are left as they are."""
    if len(blocks[0].columns) == len(diagonal) or not diagonal[INTERCEPT].all():
        return None
    x = sample.matrix[:1000].tocsr()
    values = x.data[~np.isin(sample.columns[x.indices], blocks[0].columns)]
    if np.count_nonzero(values == 1) < 0.9 * len(values):
        return None
    means = diagonal / diagonal[INTERCEPT]
    for output, block in enumerate(blocks):
        means[block.columns, output] = 0.0
    means[INTERCEPT] = 0.0
    return means


def _sampled_hessian(sample: Block, columns: np.ndarray, row_hessians: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Σ h x xᵀ over the given columns, from rows drawn in proportion to their weighted second derivative h."""
    draws = max(ROWS_PER_DENSE_COLUMN * len(columns), MIN_ROWS)
    total = max(float(row_hessians.sum()), 1e-300)
    inclusion = (
        np.minimum(1.0, row_hessians * (draws / total)) if len(row_hessians) > draws else np.ones(len(row_hessians))
    )
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(inclusion) + 0.5), prepend=0))
    matrix, counts = gram(sample.matrix[rows].tocsr(), columns, row_hessians[rows] / inclusion[rows])
    exact = np.maximum(exact, 1e-300)
    sampled = matrix.diagonal() / exact
    # A sample underestimates the curvature along rare columns. So the diagonal gets what the sample clearly
    # missed, a fraction of one row if the sample is noisy, and a margin for rounding error.
    missed = np.maximum(1.0 - 2.0 * sampled, 0.0)
    noise = np.median(np.abs(sampled - 1.0))
    one_row = min(0.5, 50 * noise) / np.maximum(counts, 1)
    rounding = 1e3 * np.finfo(float).eps * len(columns) * sampled
    matrix[np.diag_indices_from(matrix)] += (missed + one_row + rounding) * exact
    return matrix
