"""Spark ML vectors as Arrow sees them, and rows from the driver as a DataFrame of vectors."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

_ROWS_PER_PARTITION = 75_000


def _lists(matrix: np.ndarray, type: pa.DataType) -> pa.Array:
    bounds = pa.array(np.arange(len(matrix) + 1) * matrix.shape[1], pa.int32())
    item = pa.field("element", type, nullable=False)
    return pa.ListArray.from_arrays(bounds, pa.array(matrix.ravel(), type), pa.list_(item))


def vectors(values: np.ndarray, indices: np.ndarray | None = None, size: int = 0) -> pa.StructArray:
    """One vector for each line of `values`: dense, or sparse of `size` with rising `indices`."""
    count, is_dense = len(values), indices is None
    no_indices = pa.nulls(count, pa.list_(pa.field("element", pa.int32(), nullable=False)))
    arrays = {
        "type": pa.array(np.full(count, is_dense, np.int8)),
        "size": pa.nulls(count, pa.int32()) if is_dense else pa.array(np.full(count, size, np.int32)),
        "indices": no_indices if indices is None else _lists(indices, pa.int32()),
        "values": _lists(values, pa.float64()),
    }
    fields = [pa.field(name, array.type, nullable=name != "type") for name, array in arrays.items()]
    return pa.StructArray.from_arrays(list(arrays.values()), fields=fields)


def labelled_vectors(
    spark: SparkSession, inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, metadata: dict | None = None
) -> DataFrame:
    """`row`, `features`, `label` and `weight`. Partitions follow the rows alone, as the trees then do."""
    partitions = max(1 + (len(labels) > 20_000), round(len(labels) / _ROWS_PER_PARTITION))
    schema = T.StructType().add("row", "long").add("features", VectorUDT(), metadata=metadata)
    schema = schema.add("label", "double").add("weight", "double")
    return spark.range(0, len(labels), 1, partitions).mapInArrow(partial(_look_up, inputs, labels, weights), schema)


def _look_up(
    inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        rows = batch["id"].to_numpy()
        arrays = [rows, vectors(inputs.T[rows].astype(np.float64)), labels[rows].astype(np.float64), weights[rows]]
        yield pa.record_batch(arrays, ["row", "features", "label", "weight"])
