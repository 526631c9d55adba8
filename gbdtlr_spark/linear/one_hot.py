"""A 0/1 matrix that is kept as small codes, and multiplied without being unpacked.

The loops take four features at a time over all rows, so that those features' weights stay in the fastest cache. That
is half as fast again as one loop that finishes each row, margin and gradient, before the next.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.linear.columns import ColumnSet


@dataclass(frozen=True)
class OneHotMatrix:
    """Each row has one 1 for each feature, in a tenth of the size of a CSR matrix. Its methods are named as scipy's."""

    codes: np.ndarray  # (leaves and bins, rows), mostly bytes: the column, counted from `starts`
    starts: np.ndarray  # (leaves and bins,) int32
    hashed: np.ndarray  # (ids and crosses, rows) int32: the column itself
    width: int
    items: csr_array | None = None  # lists, whose rows have any number of entries

    __array_ufunc__ = None  # so that numpy leaves `array @ matrix` to this class

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], self.width

    def __getitem__(self, rows: slice | np.ndarray) -> "OneHotMatrix":
        numbers = np.arange(self.shape[0])[rows]
        items = None if self.items is None else self.items[numbers]
        return replace(self, codes=self.codes.take(numbers, 1), hashed=self.hashed.take(numbers, 1), items=items)

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        """(columns, outputs) in, (rows, outputs) out."""
        by_output = _by_output(weights.T, self.width)
        sums = np.zeros((len(by_output), self.shape[0]))
        for starts, codes in self._parts():
            add_weights(sums, by_output, starts, codes)
        return sums.T if self.items is None else sums.T + self.items @ weights

    def __rmatmul__(self, values: np.ndarray) -> np.ndarray:
        """(outputs, rows) in, (outputs, columns) out."""
        by_output = _by_output(values, self.shape[0])
        sums = np.zeros((len(by_output), self.width))
        for starts, codes in self._parts():
            _add_rows(sums, by_output, starts, codes)
        return sums if self.items is None else sums + values @ self.items

    def power(self, exponent: int) -> "OneHotMatrix":
        return self if self.items is None else replace(self, items=self.items.power(exponent))

    def tocsr(self) -> csr_array:
        indices = np.empty((self.shape[0], len(self.codes) + len(self.hashed)), np.int32)
        np.add(self.codes.T, self.starts, out=indices[:, : len(self.codes)])
        indices[:, len(self.codes) :] = self.hashed.T
        bounds = np.arange(len(indices) + 1, dtype=np.int32) * np.int32(indices.shape[1])
        matrix = csr_array((np.ones(indices.size), indices.ravel(), bounds), shape=self.shape)
        return matrix if self.items is None else matrix + self.items

    def narrowed(self, kept: int) -> tuple["OneHotMatrix", np.ndarray]:
        """With only the first `kept` columns, which cover `codes`, and the others that occur; and which those are."""
        used = ColumnSet.of(np.arange(kept), self.width) | ColumnSet.of(self.hashed, self.width)
        items = self.items
        if items is not None:
            used |= ColumnSet.of(items.indices, self.width)
            items = csr_array((items.data, used.ranks(items.indices), items.indptr), (self.shape[0], len(used)))
        return replace(self, hashed=used.ranks(self.hashed), width=len(used), items=items), used.members()

    def _parts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield self.starts, np.ascontiguousarray(self.codes)
        yield np.zeros(len(self.hashed), np.int32), np.ascontiguousarray(self.hashed, np.int32).view(np.uint32)


def _by_output(values: np.ndarray, length: int) -> np.ndarray:
    if values.shape[1:] != (length,):
        raise ValueError(f"The product needs {length} values for each output, but got the shape {values.shape}.")
    return np.ascontiguousarray(values, np.float64)


@compiled
def add_weights(sums: np.ndarray, weights: np.ndarray, starts: np.ndarray, codes: np.ndarray) -> None:
    """To each row's sum, (outputs, rows), add the weights of its columns, (outputs, columns). Codes are unsigned."""
    grouped = len(codes) - len(codes) % 4
    for output in range(len(sums)):
        z, w = sums[output], weights[output]
        for line in range(0, grouped, 4):
            a, b, c, d = w[starts[line] :], w[starts[line + 1] :], w[starts[line + 2] :], w[starts[line + 3] :]
            for row in range(len(z)):
                first_two = a[codes[line, row]] + b[codes[line + 1, row]]
                z[row] += first_two + (c[codes[line + 2, row]] + d[codes[line + 3, row]])
        for line in range(grouped, len(codes)):
            a = w[starts[line] :]
            for row in range(len(z)):
                z[row] += a[codes[line, row]]


@compiled
def _add_rows(sums: np.ndarray, values: np.ndarray, starts: np.ndarray, codes: np.ndarray) -> None:
    """To each column's sum, (outputs, columns), add the values of its rows, (outputs, rows)."""
    grouped = len(codes) - len(codes) % 4
    for output in range(len(sums)):
        g = sums[output]
        for line in range(0, grouped, 4):
            a, b, c, d = g[starts[line] :], g[starts[line + 1] :], g[starts[line + 2] :], g[starts[line + 3] :]
            for row, value in enumerate(values[output]):
                a[codes[line, row]] += value
                b[codes[line + 1, row]] += value
                c[codes[line + 2, row]] += value
                d[codes[line + 3, row]] += value
        for line in range(grouped, len(codes)):
            a = g[starts[line] :]
            for row, value in enumerate(values[output]):
                a[codes[line, row]] += value
