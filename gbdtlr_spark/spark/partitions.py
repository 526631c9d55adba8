"""Python values spread over the executors. This is all that training needs of Spark beyond DataFrames.

A classic session keeps them in RDDs, which cost less for each pass. Spark Connect has no RDDs and no broadcasts, so
there they are the rows of a binary column.
"""

import pickle
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from functools import partial, reduce
from itertools import accumulate
from operator import itemgetter
from typing import Any, Generic, TypeVar
from uuid import uuid4

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame

from gbdtlr_spark.spark import file_cache, local_files
from gbdtlr_spark.spark.connect_files import is_connect
from gbdtlr_spark.spark.file_cache import Step, allows_files, folders_of, is_local

T = TypeVar("T")
U = TypeVar("U")

DIRECT_BYTES = 64 * 2**20  # of partial results, the most that one process should receive
_FAN_IN = 32  # and the most partial results
_UNEVEN = 1.5  # a pass may take this many times as long as an even one before its values are moved
_TASKS_PER_CORE = 4  # beyond this, a pass pays more for its tasks' results than moving the values once costs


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
        mapped: Partitions[Any] = copy(self)
        mapped.step = partial(_chained, self.step, step)
        return mapped

    def reduce(self, merge: Callable[[T, T], T], value_bytes: int = 0) -> T | None:
        """Merge all values, in a tree if the partitions are many or a value may be large. None if there is no value."""
        fan_in = max(2, min(_FAN_IN, DIRECT_BYTES // max(value_bytes, 1)))
        merged = self.map(partial(_merged, merge)).joined()
        count = merged.count
        while count > fan_in:
            count = -(-count // fan_in)
            merged = merged.map(partial(_by_partition, fan_in)).shuffle(count).map(partial(_merged, merge))
        return next(_merged(merge, iter(merged.collect())), None)

    def balanced(self) -> AbstractContextManager["Partitions[T]"]:
        """Cached values of similar sizes, arranged for many passes on the cores that exist now."""
        return nullcontext(self.joined(at_most=self.cores))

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
        """The same values, kept on the executors from their first use until the `with` ends.

        Their arrays come back read-only. A lost partition is made again, so any broadcast that went into it must last.
        """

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

        if allows_files(self._context):
            cache = uuid4().hex
            with folders_of(cache, self.map(partial(local_files.write, cache))._rdd) as folders:  # type: ignore[attr-defined]
                yield _InFiles(folders, local_files.read)
            return
        rdd = self._rdd.persist(StorageLevel(useDisk=True, useMemory=True, useOffHeap=False, deserialized=True))
        try:
            yield self._holding(rdd)
        finally:
            rdd.unpersist()

    def balanced(self) -> AbstractContextManager[Partitions[T]]:
        """Spark runs a task where its partition is cached, so executors that came after the scan would stay idle."""
        cores, census = self.cores, self.map(_census).collect()
        sizes = [size for _, size in census]
        by_executor = Counter[str]()
        for executor, size in census:
            by_executor[executor] += size
        executors = max(1, self._context._jsc.sc().getExecutorMemoryStatus().size() - 1)  # the driver is among them
        busiest_core = max([0, *sizes, *(size * executors / cores for size in by_executor.values())])
        joined = self.joined(at_most=cores)
        if busiest_core <= _UNEVEN * -(-sum(sizes) // cores) and joined.count <= _TASKS_PER_CORE * cores:
            return nullcontext(joined)
        numbered = self.map(partial(_in_turn, [0, *accumulate(sizes)]))
        return numbered.shuffle(max(1, min(cores, sum(sizes)))).cached()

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


class _InFiles(_Classic[T]):
    """`base` has only the names of folders. Joining those, and not the values, keeps the values out of the JVM."""

    def balanced(self) -> AbstractContextManager[Partitions[T]]:
        """On one machine nothing has to move: each task opens all folders, and takes its share of the values."""
        if not is_local(self._context):
            return super().balanced()
        count = max(1, min(self.cores, sum(size for _, size in self.map(_census).collect())))
        all_values = partial(file_cache.each_alone, self.step, self.base.collect())
        tasks = self._context.parallelize(range(count), count)
        return nullcontext(_InFiles(tasks, partial(file_cache.share, all_values, count)))

    def joined(self, *others: Any, at_most: int | None = None) -> Partitions[T]:
        parts = [self, *others]
        if not all(isinstance(each, _InFiles) for each in parts):
            return super().joined(*others, at_most=at_most)
        if all(each.step is self.step for each in others):
            bases, step = [each.base for each in parts], partial(file_cache.each_alone, self.step)
        else:
            bases = [each.base.map(partial(file_cache.paired, place)) for place, each in enumerate(parts)]
            step = partial(file_cache.each_by_its_own, [each.step for each in parts])
        folders = self._context.union(bases) if others else bases[0]
        # On a cluster, Spark would join partitions of different executors, which would then be made again.
        if at_most and at_most < folders.getNumPartitions() and is_local(self._context):
            folders = folders.coalesce(at_most)
        return self if folders is self.base else _InFiles(folders, step)


class _Connect(Partitions[T]):
    _count: int | None = None  # where it is known. To ask for the cores costs a job.

    @property
    def _frame(self) -> DataFrame:
        if self.step is _unpickled:
            return self.base
        return self.base.mapInArrow(partial(_pickled, self.step), "value binary")

    def _holding(self, frame: DataFrame, count: int | None) -> Partitions[Any]:
        held = _Connect[Any](frame, _unpickled)
        held._count = count
        return held

    @property
    def count(self) -> int:
        return self._count or self.cores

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
            yield self._holding(frame, self._count)
        finally:
            frame.unpersist()

    def shuffle(self, count: int) -> Partitions[Any]:
        numbered = self.base.mapInArrow(partial(_numbered, self.step, count), "number long, value binary")
        return self._holding(numbered.repartition(count, "number").select("value"), count)

    def joined(self, *others: Any, at_most: int | None = None) -> Partitions[T]:
        frame = reduce(lambda frame, other: frame.union(other._frame), others, self._frame)
        if at_most:
            return self._holding(frame.coalesce(at_most), at_most)
        return self._holding(frame, None if others else self._count)

    def broadcast(self, value: U) -> AbstractContextManager[Callable[[], U]]:
        return nullcontext(lambda: value)


def _chained(first: Step, second: Step, values: Iterator[Any]) -> Iterable[Any]:
    return second(iter(first(values)))


def _merged(merge: Callable[[T, T], T], values: Iterator[T]) -> Iterator[T]:
    for first in values:
        yield reduce(merge, values, first)


def _by_partition(fan_in: int, values: Iterator[T]) -> Iterator[tuple[int, T]]:
    number = TaskContext.get().partitionId()  # type: ignore[union-attr]
    return ((number // fan_in, value) for value in values)


def _census(values: Iterator[Any]) -> list[tuple[str, int]]:
    return [(str(local_files.disks()), sum(1 for _ in values))]


def _in_turn(firsts: Sequence[int], values: Iterator[T]) -> Iterator[tuple[int, T]]:
    return enumerate(values, firsts[TaskContext.get().partitionId()])  # type: ignore[union-attr]


def _pickled(step: Step, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for value in step(batches):
        yield pa.record_batch([pa.array([pickle.dumps(value, 5)], pa.binary())], ["value"])


def _numbered(step: Step, count: int, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for number, value in step(batches):
        yield pa.RecordBatch.from_pydict({"number": [number % count], "value": [pickle.dumps(value, 5)]})


def _unpickled(batches: Iterator[pa.RecordBatch]) -> Iterator[Any]:
    return (pickle.loads(value.as_buffer()) for batch in batches for value in batch.column(0))
