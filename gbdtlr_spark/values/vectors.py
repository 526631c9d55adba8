"""Spark ML vectors and lists of numbers, as Arrow holds them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.values.columns import MAX_COLUMNS, too_many_features

_FIELDS = ["type", "size", "indices", "values"]
_DENSE = 1


def is_list(type: pa.DataType) -> bool:
    """Of any of Arrow's layouts."""
    return hasattr(type, "value_field") and not pa.types.is_map(type)


def is_vector(type: pa.DataType) -> bool:
    """A list of integers is one of ids."""
    if is_list(type):
        return pa.types.is_floating(type.value_type)
    return pa.types.is_struct(type) and [field.name for field in type] == _FIELDS


def vector_sizes(vectors: pa.Array) -> pa.Array:
    """Null for a null vector."""
    if is_list(vectors.type):
        return vectors.value_lengths()
    kinds, sizes, _, values = vectors.flatten()
    return pc.if_else(pc.equal(kinds, _DENSE), values.value_lengths().cast(sizes.type), sizes)


def vector_size(vectors: pa.Array) -> int:
    """That of the first vector."""
    sizes = vector_sizes(vectors).drop_null()
    if (size := max(sizes[0].as_py(), 1) if len(sizes) else 1) > MAX_COLUMNS:
        raise too_many_features(size)
    return size


def _check_sizes(vectors: pa.Array, name: str, size: int) -> None:
    found = vector_sizes(vectors).drop_null().to_numpy()
    if (found != size).any():
        raise UserError(
            f"Column {name!r} has a vector of size {found[found != size][0]:,}, but size {size:,} is expected. "
            "Build all its vectors from the same features."
        )


def sparse_matrix(vectors: pa.StructArray, name: str, size: int) -> csr_array:
    """Spark's sparse and dense vectors alike, as (rows, size). A null vector is an empty row."""
    _check_sizes(vectors, name, size)
    kinds, _, indices, values = vectors.flatten()
    is_dense, lengths = kinds.fill_null(0).to_numpy() == _DENSE, values.value_lengths().fill_null(0).to_numpy()
    columns = indices.flatten().to_numpy()
    if is_dense.any():
        in_dense, listed = np.repeat(is_dense, lengths), columns
        columns = np.empty(len(in_dense), np.int32)
        columns[in_dense] = np.tile(np.arange(size, dtype=np.int32), int(is_dense.sum()))
        columns[~in_dense] = listed
    bounds = np.append(0, np.cumsum(lengths)).astype(np.int32)
    return csr_array((values.flatten().to_numpy(), columns, bounds), shape=(len(vectors), size))


def dense_matrix(vectors: pa.Array, name: str, size: int) -> np.ndarray:
    """(rows, size). A null vector is all NaN."""
    present = vectors.is_valid().to_numpy(zero_copy_only=False)
    if is_list(vectors.type):
        _check_sizes(vectors, name, size)
        matrix = np.empty((len(vectors), size))
        matrix[present] = vectors.flatten().cast(pa.float64(), safe=False).to_numpy(False).reshape(-1, size)
    else:
        matrix = sparse_matrix(vectors, name, size).toarray()
    matrix[~present] = np.nan
    return matrix


def spark_vectors(values: np.ndarray, bounds: np.ndarray, indices: np.ndarray | None, size: int) -> pa.StructArray:
    """Row i has the entries from `bounds[i]` up to `bounds[i + 1]`. Without `indices`, the vectors are dense."""
    count, is_dense = len(bounds) - 1, indices is None

    def lists(entries: np.ndarray | None, type: pa.DataType) -> pa.Array:
        of_type = pa.list_(pa.field("element", type, nullable=False))
        if entries is None:
            return pa.nulls(count, of_type)
        return pa.ListArray.from_arrays(pa.array(bounds, pa.int32()), pa.array(entries, type), of_type)

    sizes = pa.nulls(count, pa.int32()) if is_dense else pa.array(np.full(count, size, np.int32))
    arrays = [
        pa.array(np.full(count, is_dense, np.int8)),
        sizes,
        lists(indices, pa.int32()),
        lists(values, pa.float64()),
    ]
    fields = [pa.field(name, array.type, name != "type") for name, array in zip(_FIELDS, arrays, strict=True)]
    return pa.StructArray.from_arrays(arrays, fields=fields)
