"""The cache of files: what it shares, when it is rebuilt, and what it leaves behind."""

import os
import shutil
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pytest
from pyspark import SparkConf

from gbdtlr_spark.spark import file_cache, local_files, partitions
from gbdtlr_spark.spark.partitions import Partitions

ROWS = 100_000


@pytest.fixture(scope="module")
def disk(spark):
    [folders] = spark.sparkContext.parallelize([0], 1).map(lambda _: local_files.disks()).collect()
    return folders[0]


@pytest.fixture
def on_a_cluster(monkeypatch):
    for module in (file_cache, partitions):
        monkeypatch.setattr(module, "is_local", lambda context: False)


def numbered(spark, count, log):
    """An array for each partition. Each time that one is made, a file appears in `log`."""

    def make(batches):
        for batch in batches:
            number = batch["id"][0].as_py()
            Path(log, f"{number}.{uuid4().hex}").touch()
            yield np.full(ROWS, number)

    return Partitions.of(spark.range(count, numPartitions=count), make)


def made(log):
    return sorted(int(path.stem) for path in log.iterdir())


def bytes_in(disk):
    return sum({path.stat().st_ino: path.stat().st_size for path in disk.rglob("*") if path.is_file()}.values())


def firsts(values):
    return values.map(partial(map, lambda array: int(array[0]))).collect()


def test_a_derived_cache_shares_arrays_and_outlives_its_parent(spark, disk, tmp_path):
    before = bytes_in(disk)
    parent = numbered(spark, 2, tmp_path).map(partial(map, lambda each: (each, pa.array(each + 10)))).cached()
    derived = parent.__enter__().map(partial(map, lambda pair: (pair[0][1:], pair[1], pair[0][:3] + 1)))
    with derived.cached() as child:
        assert child.map(partial(map, lambda value: value[0].flags.writeable)).collect() == [False, False]
        assert bytes_in(disk) - before == pytest.approx(4 * 8 * ROWS, rel=0.01)
        parent.__exit__(None, None, None)
        sums = child.map(partial(map, lambda value: [int(np.sum(np.asarray(each))) for each in value])).collect()
    assert sums == [[0, 10 * ROWS, 3], [ROWS - 1, 11 * ROWS, 6]]
    assert (made(tmp_path), bytes_in(disk)) == ([0, 1], before)


def test_a_task_that_finds_no_files_makes_its_partition_again(spark, disk, tmp_path, on_a_cluster, monkeypatch):
    monkeypatch.setattr(file_cache, "_CHUNK", 2)
    before = set(disk.glob("*"))
    with numbered(spark, 3, tmp_path).cached() as parent, parent.map(partial(map, np.negative)).cached() as child:
        assert firsts(child) == [0, -1, -2]
        for cache in set(disk.glob("*")) - before:
            shutil.rmtree(cache / "2")
        assert firsts(child.joined(parent)) == [0, -1, -2, 0, 1, 2]
    assert (made(tmp_path), set(disk.glob("*"))) == ([0, 1, 2, 2], before)


def test_partitions_may_be_empty_or_absent(spark, on_a_cluster):
    for frame, expected in ((spark.range(1, numPartitions=3), [1]), (spark.range(3).where("false"), [])):
        with Partitions.of(frame, partial(map, len)).cached() as cached:
            assert cached.collect() == expected


def test_joined_partitions_keep_their_own_steps(spark, tmp_path):
    with numbered(spark, 3, tmp_path).cached() as cached:
        counts = cached.map(lambda values: [[len(list(values))]])
        joined = cached.joined(counts, at_most=2)
        assert (joined.count, sorted(firsts(joined))) == (2, [0, 1, 1, 1, 1, 2])
        assert firsts(counts.joined(at_most=1)) == [1, 1, 1]


def test_no_file_is_written_where_spark_encrypts_its_own(spark, disk, tmp_path, monkeypatch):
    encrypting = SparkConf(loadDefaults=False).set("spark.io.encryption.enabled", "TRUE")
    monkeypatch.setattr(spark.sparkContext, "_conf", encrypting)
    before = bytes_in(disk)
    with numbered(spark, 2, tmp_path).cached() as cached:
        assert firsts(cached) == firsts(cached) == made(tmp_path) == [0, 1]
        assert bytes_in(disk) == before


def test_on_one_machine_tasks_get_even_shares_of_the_bytes(spark):
    values = Partitions.of(spark.range(1, numPartitions=1), lambda batches: [np.ones(n) for n in (90, 10) * 4])
    with values.cached() as cached, cached.balanced() as balanced:
        assert balanced.map(lambda arrays: [sum(map(len, arrays))]).collect() == [200, 200]
        with cached.map(partial(filter, lambda array: False)).balanced() as nothing:
            assert (nothing.count, nothing.collect()) == (1, [])


def test_on_a_cluster_values_move_only_when_cores_would_idle(spark, on_a_cluster):
    def sizes(values):
        return values.map(lambda each: [len(list(each))]).collect()

    for count, expected in ((1, [3, 3]), (2, [6, 6])):
        values = Partitions.of(spark.range(count, numPartitions=count), lambda batches: [*batches] * 6)
        with values.cached() as cached, cached.balanced() as balanced:
            assert (sizes(balanced), balanced is cached) == (expected, count == 2)


def test_large_results_are_merged_before_they_reach_the_driver(spark):
    driver, on_driver = os.getpid(), []

    def merge(one, other):
        if os.getpid() == driver:
            on_driver.append(other)
        return one + other

    counts = Partitions.of(spark.range(5, numPartitions=5), partial(map, len))
    assert (counts.reduce(merge, value_bytes=partitions.DIRECT_BYTES), len(on_driver)) == (5, 1)
