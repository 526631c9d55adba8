"""`Partitions` and a `Table` in this process, so that the product's own training runs without a JVM."""

import functools
import pickle
from contextlib import nullcontext
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema

from gbdtlr_spark.readers.pieces import PIECE
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.spark.partitions import Partitions


class InMemory(Partitions):
    """`base` has a function for each partition, which gives its values."""

    cores = 2

    @classmethod
    def holding(cls, partitions):
        return cls([list(values).copy for values in partitions], iter)

    def _sources(self):
        return [lambda source=source: self.step(iter(source())) for source in self.base]

    @property
    def count(self):
        return len(self.base)

    def collect(self):
        return [value for source in self._sources() for value in source()]

    def reduce(self, merge, value_bytes=0):
        values = self.collect()
        return functools.reduce(merge, values) if values else None

    def cached(self):
        """As on an executor, each use gets objects of its own, whose arrays are read-only."""
        frozen = [[_frozen(value) for value in source()] for source in self._sources()]
        return nullcontext(self.holding(frozen).map(_thawed))

    def shuffle(self, count):
        pairs = self.collect()
        return self.holding([value for number, value in pairs if number % count == place] for place in range(count))

    def joined(self, *others, at_most=None):
        sources = [source for each in (self, *others) for source in each._sources()]
        groups = np.array_split(sources, min(at_most or len(sources), len(sources)))
        return InMemory(
            [lambda group=group: (value for source in group for value in source()) for group in groups], iter
        )

    def broadcast(self, value):
        return nullcontext(lambda: value)


def _frozen(value):
    buffers = []
    content = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return content, [each.raw().toreadonly() for each in buffers]


def _thawed(pairs):
    return (pickle.loads(content, buffers=buffers) for content, buffers in pairs)


def table_of(data, partitions=2):
    """An Arrow table, or what `pyarrow.table` takes, with its rows in order in so many partitions."""
    data = pa.table(data)
    bounds = np.linspace(0, len(data), partitions + 1).astype(int)
    rows = data.append_column(PIECE, [np.arange(partitions).repeat(np.diff(bounds))])
    batches = InMemory.holding(rows[first:stop].to_batches() for first, stop in pairwise(bounds))
    return Table(from_arrow_schema(data.schema), None, kept=batches)
