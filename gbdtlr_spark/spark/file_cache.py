"""A cache in the executors' own files, which Spark schedules around and rebuilds as it does its own.

A pass over Spark's own cache spends most of its time bringing the values from the JVM into Python again. Here the JVM
only passes on the name of a folder.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from gbdtlr_spark.spark import local_files

T = TypeVar("T")
Step = Callable[[Iterator[Any]], Iterable[Any]]

_CHUNK = 100  # partitions. The driver holds an object for each pair of them in a chunk.

_CLOSED: deque[str] = deque(maxlen=1000)  # on the driver. An executor that missed one removal gets it with the next.


def is_local(context: Any) -> bool:
    return context._jsc.sc().isLocal()


def allows_files(context: Any) -> bool:
    """These files are not encrypted, so they are not written where Spark encrypts its own."""
    return context._conf.get("spark.io.encryption.enabled", "false").strip().lower() != "true"


@contextmanager
def folders_of(cache: str, writer: Any) -> Iterator[Any]:
    """An RDD that gives each partition's folder, on whichever executor asks.

    `writer` is the RDD that writes the folders. It runs only where a partition's is not there yet.
    """
    from pyspark import StorageLevel

    context, count = writer.context, writer.getNumPartitions()
    if is_local(context) or not count:  # every task sees every folder
        kept = folders = writer
    else:
        # An empty block marks the executor that has the folder. Spark sends the partition's tasks there, and dynamic
        # allocation keeps that executor. A task that runs elsewhere finds no folder, and writes it again.
        kept = context.parallelize([], count)
        missing = kept.mapPartitionsWithIndex(partial(_if_missing, cache))
        folders = _only_where(missing, writer).mapPartitionsWithIndex(partial(local_files.adopt, cache))
    kept.persist(StorageLevel.MEMORY_AND_DISK)
    try:
        yield folders
    finally:
        _CLOSED.append(cache)
        with suppress(Exception):  # the session may have ended, and taken the files with it
            kept.unpersist()
            _remove_closed(context)


def share(all_values: Callable[[], Iterator[T]], count: int, tasks: Iterator[int]) -> Iterator[T]:
    """Each value goes to the task that has the fewest bytes so far."""
    own, loads = set(tasks), [0] * count
    for value in all_values():
        task = loads.index(min(loads))
        loads[task] += local_files.size_of(value)
        if task in own:
            yield value


def paired(place: int, record: T) -> tuple[int, T]:
    return place, record


def each_alone(step: Step, records: Iterator[Any]) -> Iterator[Any]:
    """A record names one partition's folder, and `step` must still see that partition by itself."""
    return (value for record in list(records) for value in step(iter([record])))


def each_by_its_own(steps: Sequence[Step], pairs: Iterator[tuple[int, Any]]) -> Iterator[Any]:
    return (value for place, record in list(pairs) for value in steps[place](iter([record])))


def _if_missing(cache: str, partition: int, nothing: Iterator[Any]) -> list[bool]:
    return [*nothing] if local_files.find(cache, partition) else [*nothing, True]


def _only_where(wanted: Any, values: Any) -> Any:
    """`values`, of which a partition is computed only if the same partition of `wanted` has a record.

    Of Spark's own RDDs only the cartesian product is that lazy, so this is the product's diagonal.
    """
    from pyspark import RDD

    context, jvm = values.context, values.context._jvm
    tag = values._jrdd.classTag()

    def pruned(rdd: Any, partitions: range) -> Any:
        is_kept = jvm.PythonUtils.toSeq(list(partitions)).toSet()  # a Scala set is a predicate
        return jvm.org.apache.spark.rdd.PartitionPruningRDD.create(rdd, is_kept)

    everything = range(values.getNumPartitions())
    chunks: list[Any] = []
    for first in everything[::_CHUNK]:
        chunk = everything[first : first + _CHUNK]
        pairs = pruned(wanted._jrdd.rdd(), chunk).cartesian(pruned(values._jrdd.rdd(), chunk), tag)
        diagonal = pruned(pairs, range(0, len(chunk) ** 2, len(chunk) + 1))
        found = jvm.org.apache.spark.api.java.JavaPairRDD.fromRDD(diagonal, tag, tag).values()
        chunks.append(RDD(found, context, values._jrdd_deserializer))
    return context.union(chunks)


def _remove_closed(context: Any) -> None:
    """Spark deals tasks out to the executors in turn, so one for each core reaches all that are not busy."""
    tasks = 1 if is_local(context) else context.defaultParallelism
    context.parallelize([], tasks).mapPartitions(partial(_removed, frozenset(_CLOSED))).collect()


def _removed(caches: frozenset[str], nothing: Iterator[Any]) -> Iterator[Any]:
    local_files.remove(caches)
    return nothing
