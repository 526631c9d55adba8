"""Rows of vectors as the solver's blocks, and a bounded sample of them. Feature j is column j + 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.columns import ColumnSet
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.ml.batches import VectorColumn
from gbdtlr_spark.model.labels import MAX_CLASSES
from gbdtlr_spark.model.targets import LabelCounts, read_labels
from gbdtlr_spark.readers.table import Batches, grouped, joined
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.values.vectors import dense_matrix, is_vector, vector_size

_BLOCK_ENTRIES = 6_000_000  # each takes 12 bytes, and is copied a few times on its way into a block
_SAMPLE_ROWS, _SAMPLE_ENTRIES = 60_000, 6_000_000


def read_offsets(array: pa.Array, name: str, outputs: int | None = None) -> np.ndarray:
    """(rows, outputs), from numbers for one output and from vectors for several."""
    if is_vector(array.type):
        offsets = dense_matrix(array, name, outputs or vector_size(array))
    elif outputs in (None, 1):
        offsets = array.to_numpy(zero_copy_only=False)[:, None]
    else:
        raise _wrong_offsets(name, outputs)
    if array.null_count or not np.isfinite(offsets).all():
        raise UserError(f"The offset column {name!r} holds null, NaN or infinity. Give every row a finite offset.")
    return offsets


@dataclass(frozen=True)
class Packer:
    """`features`, `label`, `weight` and perhaps `offset` in; blocks out, each with the counts of its labels."""

    column: VectorColumn
    with_intercept: bool
    offset_column: str | None

    def __call__(self, batches: Batches) -> Iterator[tuple[LabelCounts, Block]]:
        def fullness(batch: pa.RecordBatch) -> float:
            return (len(batch) + len(batch["features"].field("values").flatten())) / _BLOCK_ENTRIES

        for batch in map(joined, grouped(batches, fullness)):
            weights = batch["weight"].to_numpy(zero_copy_only=False)
            yield LabelCounts.of(read_labels(batch["label"]), weights), self._block(batch.filter(weights > 0))

    def _block(self, batch: pa.RecordBatch) -> Block:
        """Bad labels do no harm here: the driver refuses them before the first pass."""
        vectors, labels, weights, *rest = batch.columns
        matrix = self.column.finite_matrix(vectors).copy()
        matrix.eliminate_zeros()
        values, columns, bounds = matrix.data, matrix.indices + 1, matrix.indptr
        if self.with_intercept:
            values, columns = np.insert(values, bounds[:-1], 1.0), np.insert(columns, bounds[:-1], INTERCEPT)
            bounds = bounds + np.arange(len(bounds), dtype=bounds.dtype)
        wide = csr_array((values, columns, bounds), shape=(len(labels), self.column.size + 1))
        offsets = read_offsets(rest[0], self.offset_column) if self.offset_column else None
        numbers = np.nan_to_num(labels.to_numpy(zero_copy_only=False)).clip(0, MAX_CLASSES).astype(np.uint8)
        return Block(*_narrowed(wide), numbers, np.array(weights), offsets)


def _narrowed(matrix: csr_array) -> tuple[csr_array, np.ndarray]:
    """The matrix without its empty columns, and which ones are left. The intercept's stays, even if empty."""
    used = ColumnSet.of(np.append(matrix.indices, INTERCEPT), matrix.shape[1])
    indices = used.ranks(matrix.indices).astype(np.int32)
    bounds = matrix.indptr.astype(np.int32)
    return csr_array((matrix.data, indices, bounds), shape=(matrix.shape[0], len(used))), used.members()


def check_offsets(name: str, outputs: int, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in filter(len, blocks):
        if block.offsets is not None and block.offsets.shape[1] != outputs:
            raise _wrong_offsets(name, outputs)
        yield block


def _wrong_offsets(name: str, outputs: int | None) -> UserError:
    wanted = "a number" if outputs == 1 else f"a Vector of size {outputs}, with one number for each class"
    return UserError(f"offsetCol {name!r} must hold {wanted}. Correct it, or unset the Param.")


def draw_rows(blocks: Partitions[Block], width: int) -> Block | None:
    """An even sample for the solver's Hessian, bounded in rows and in entries."""
    sizes = blocks.map(partial(map, lambda block: np.array([len(block), block.matrix.tocsr().nnz]))).reduce(np.add)
    assert sizes is not None
    share = min(1.0, _SAMPLE_ROWS / sizes[0], _SAMPLE_ENTRIES / max(sizes[1], 1))
    matrices, labels, weights, offsets = zip(
        *blocks.map(partial(map, partial(_drawn, share, width))).collect(), strict=True
    )
    if not sum(map(len, labels)):
        return None
    joined_offsets = None if offsets[0] is None else np.concatenate(offsets)
    return Block(*_narrowed(vstack(matrices, "csr")), np.concatenate(labels), np.concatenate(weights), joined_offsets)


def _drawn(share: float, width: int, block: Block) -> tuple:
    random = np.random.default_rng([len(block), len(block.columns), int(block.labels.sum())])  # a retry draws the same
    rows = np.flatnonzero(random.random(len(block)) < share)
    x = block.matrix.tocsr()[rows]
    wide = csr_array((x.data, block.columns[x.indices], x.indptr), shape=(len(rows), width))
    return wide, block.labels[rows], block.weights[rows], None if block.offsets is None else block.offsets[rows]
