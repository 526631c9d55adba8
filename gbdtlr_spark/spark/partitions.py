"""Python values spread over the executors. This is all that training needs of Spark beyond DataFrames.

A classic session keeps them in RDDs, which cost less for each pass. Spark Connect has no RDDs and no broadcasts, so
there they are the rows of a binary column.
"""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial, reduce
from operator import itemgetter
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from gbdtlr_spark.spark.connect_files import is_connect

T = TypeVar("T")
U = TypeVar("U")
Step = Callable[[Iterator[Any]], Iterable[Any]]

_FAN_IN = 32  # the most partial results that one process receives in `reduce`


class Partitions(ABC, Generic[T]):
    """Lazy, as a DataFrame is: `step` is what remains to be done to each partition of `base`."""

    def __init__(self, base: Any, step: Step) -> None:
        self.base = base
        self.step = step

    @staticmethod
    def of(frame: DataFrame, make: Callable[[Iterator[pa.RecordBatch]], Iterable[U]]) -> "Partitions[U]":
        """What `make` gives for each partition's Arrow batches."""
        return _Connect(frame, make) if is_connect(frame) else _Classic(frame, make)

    def map(self, step: Callable[[Iterator[T]], Iterable[U]]) -> "Partitions[U]":
        return type(self)(self.base, partial(_chained, self.step, step))  # type: ignore[return-value]

    def reduce(self, merge: Callable[[T, T], T]) -> T | None:
        """Merge all values, in a tree if the partitions are many. None if there is no value."""
        merged = self.map(partial(_merged, merge)).joined()
        count = merged.count
        while count > _FAN_IN:
            count = -(-count // _FAN_IN)
            merged = merged.map(_by_partition).shuffle(count).map(partial(_merged, merge))
        return next(_merged(merge, iter(merged.collect())), None)

    @property
    @abstractmethod
    def count(self) -> int:
        """The number of partitions, or an estimate."""

    @property
    @abstractmethod
    def cores(self) -> int:
        """How many tasks can run at once. Under dynamic allocation this changes, so ask when a pass starts."""

    @abstractmethod
    def collect(self) -> list[T]: ...

    @abstractmethod
    def cached(self) -> AbstractContextManager["Partitions[T]"]:
        """The same values, kept on the executors from their first use until the `with` ends."""

    @abstractmethod
    def shuffle(self: "Partitions[tuple[int, U]]", count: int) -> "Partitions[U]":
        """Values that come with the same number end up in the same one of `count` partitions."""

    @abstractmethod
    def joined(self, *others: "Partitions[T]", at_most: int | None = None) -> "Partitions[T]":
        """These values and the others', in `at_most` so many partitions, without moving any."""

    @abstractmethod
    def broadcast(self, value: U) -> AbstractContextManager[Callable[[], U]]:
        """A function that gives `value` on any executor."""


class _Classic(Partitions[T]):
    @property
    def _rdd(self) -> Any:
        from pyspark import RDD
        from pyspark.serializers import CPickleSerializer

        if not isinstance(self.base, DataFrame):
            return self.base if self.step is iter else self.base.mapPartitions(self.step)
        # The values are already what a Python RDD holds. `DataFrame.rdd` would unwrap and pickle them all again.
        context: Any = self.base.sparkSession.sparkContext
        frame = self.base.mapInArrow(partial(_pickled, self.step), "value binary")
        values = getattr(frame._jdf, "as")(context._jvm.org.apache.spark.sql.Encoders.BINARY()).toJavaRDD()
        return RDD(values, context, CPickleSerializer())

    def _holding(self, rdd: Any) -> Partitions[Any]:
        return _Classic(rdd, iter)

    @property
    def count(self) -> int:
        return self._rdd.getNumPartitions()

    @property
    def _context(self) -> Any:
        return self.base.sparkSession.sparkContext if isinstance(self.base, DataFrame) else self.base.context

    @property
    def cores(self) -> int:
        return self._context.defaultParallelism

    def collect(self) -> list[T]:
        return self._rdd.collect()

    @contextmanager
    def cached(self) -> Iterator[Partitions[T]]:
        from pyspark import StorageLevel

        rdd = self._rdd.persist(StorageLevel(useDisk=True, useMemory=True, useOffHeap=False, deserialized=True))
        try:
            yield self._holding(rdd)
        finally:
            rdd.unpersist()

    def shuffle(self, count: int) -> Partitions[Any]:
        return self._holding(self._rdd.partitionBy(count, int).map(itemgetter(1)))

    def joined(self, *others: Any, at_most: int | None = None) -> Partitions[T]:
        rdd = reduce(lambda rdd, other: rdd.union(other._rdd), others, self._rdd)
        return self._holding(rdd.coalesce(at_most) if at_most and at_most < rdd.getNumPartitions() else rdd)

    @contextmanager
    def broadcast(self, value: U) -> Iterator[Callable[[], U]]:
        variable = self._context.broadcast(value)
        try:
            yield partial(getattr, variable, "value")
        finally:
            variable.destroy()


class _Connect(Partitions[T]):
    @property
    def _frame(self) -> DataFrame:
        if self.step is _unpickled:
            return self.base
        return self.base.mapInArrow(partial(_pickled, self.step), "value binary")

    def _holding(self, frame: DataFrame) -> Partitions[Any]:
        return _Connect(frame, _unpickled)

    @property
    def count(self) -> int:
        return self.cores

    @property
    def cores(self) -> int:
        numbers = self.base.sparkSession.range(2**16).selectExpr("spark_partition_id() AS number")
        return numbers.groupBy().max().collect()[0][0] + 1

    def collect(self) -> list[T]:
        return [pickle.loads(row[0]) for row in self._frame.collect()]

    @contextmanager
    def cached(self) -> Iterator[Partitions[T]]:
        frame = self._frame.persist()
        try:
            yield self._holding(frame)
        finally:
            frame.unpersist()

    def shuffle(self, count: int) -> Partitions[Any]:
        numbered = self.base.mapInArrow(partial(_numbered, self.step, count), "number long, value binary")
        return self._holding(numbered.repartition(count, "number").select("value"))

    def joined(self, *others: Any, at_most: int | None = None) -> Partitions[T]:
        frame = reduce(lambda frame, other: frame.union(other._frame), others, self._frame)
        return self._holding(frame.coalesce(at_most) if at_most else frame)

    def broadcast(self, value: U) -> AbstractContextManager[Callable[[], U]]:
        return nullcontext(lambda: value)


def _chained(first: Step, second: Step, values: Iterator[Any]) -> Iterable[Any]:
    return second(iter(first(values)))


def _merged(merge: Callable[[T, T], T], values: Iterator[T]) -> Iterator[T]:
    for first in values:
        yield reduce(merge, values, first)


def _by_partition(values: Iterator[T]) -> Iterator[tuple[int, T]]:
    number = TaskContext.get().partitionId()  # type: ignore[union-attr]
    return ((number // _FAN_IN, value) for value in values)


def _pickled(step: Step, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for value in step(batches):
        yield pa.record_batch([pa.array([pickle.dumps(value, 5)], pa.binary())], ["value"])


def _numbered(step: Step, count: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for number, value in step(batches):
        yield pa.RecordBatch.from_pydict({"number": [number % count], "value": [pickle.dumps(value, 5)]})


def _unpickled(batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
    return (pickle.loads(value.as_buffer()) for batch in batches for value in batch.column(0))
