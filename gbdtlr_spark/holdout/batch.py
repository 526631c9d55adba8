"""Scanned rows, before their columns have roles."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pyarrow as pa

from gbdtlr_spark.values.row_hash import scrambled


@dataclass(frozen=True)
class Batch:
    """All of its rows come from one table, so that each column has one type."""

    values: pa.RecordBatch  # the features, and the columns that order or group the rows
    labels: np.ndarray  # class numbers
    weights: np.ndarray  # as the user gave them
    positions: np.ndarray  # in the input, counted from 0
    given: np.ndarray  # whether the user marked the row for validation

    def __len__(self) -> int:
        return len(self.labels)

    def keys(self, seed: int) -> np.ndarray:
        """Random bits for each row. They follow its position, so they survive retries and other partitions."""
        return scrambled(self.positions.astype(np.uint64), seed)

    def take(self, rows: np.ndarray) -> "Batch":
        return Batch(*(getattr(self, each.name).take(rows) for each in fields(self)))

    def with_columns(self, names: Sequence[str]) -> "Batch":
        return replace(self, values=self.values.select(names))

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        [values] = pa.Table.from_batches([each.values for each in batches]).combine_chunks().to_batches()
        arrays = ([getattr(batch, each.name) for batch in batches] for each in fields(cls)[1:])
        return cls(values, *map(np.concatenate, arrays))
