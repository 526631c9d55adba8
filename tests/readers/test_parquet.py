"""pyarrow's decoding gives what Spark's own reader does."""

import shutil
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.columnar.by_spark import SparkDecoder
from gbdtlr_spark.values.columns import DURATION, Column
from tests.readers.test_files import session_setting

PLAIN = pa.table(
    {
        "y": pa.array([1, None], pa.int8()),
        "big": pa.array([2**64 - 1, 0], pa.uint64()),
        "a.b": pa.array([0.1, float("inf")], pa.float32()),
        "price": [Decimal("1.25"), None],
        "text": pa.array(["é", None], pa.large_string()),
        "coded": pa.array(["x", "x"]).dictionary_encode(),
        "bytes": [b"\xff", b""],
        "flag": [True, None],
        "day": [date(1500, 3, 1), None],
        "at": pa.array([datetime(1850, 1, 1), datetime(2024, 3, 10, 2, 30)], pa.timestamp("ms", "Asia/Tokyo")),
        "wall": [datetime(1, 1, 1), datetime(2024, 1, 1)],
        "wait": pa.array([5, None], pa.duration("s")),
    }
)


def as_text(frame):
    """Spark renders each value, so that Python's own calendar plays no part."""
    return frame.dtypes, sorted(frame.selectExpr("to_json(struct(*))").collect())


def is_by_arrow(table):
    return not isinstance(table.decode, SparkDecoder)


def test_plain_types_and_partition_columns(spark, read, write):
    folder = write({"d=2024-01-31/n=7/s=a%2Fb/p": PLAIN, "d=2024-02-01/n=__HIVE_DEFAULT_PARTITION__/s=c/p": PLAIN})
    table = read(folder, [])
    assert is_by_arrow(table)
    assert as_text(table.frame) == as_text(spark.read.parquet(str(folder), datetimeRebaseMode="CORRECTED"))


@pytest.mark.parametrize(
    ("mode", "type", "by_arrow"),
    [("CORRECTED", "INT96", True), ("LEGACY", "INT96", False), ("LEGACY", "TIMESTAMP_MICROS", False)],
)
def test_old_timestamps(spark, read, tmp_path, mode, type, by_arrow):
    with (
        session_setting(spark, "spark.sql.parquet.int96RebaseModeInWrite", mode),
        session_setting(spark, "spark.sql.parquet.datetimeRebaseModeInWrite", mode),
        session_setting(spark, "spark.sql.parquet.outputTimestampType", type),
    ):
        written = spark.sql("SELECT DATE'1000-01-01' AS d, TIMESTAMP'1000-01-01 12:00:00.123456' AS t")
        written.write.parquet(str(tmp_path / "t"))
    table = read(tmp_path / "t")
    assert is_by_arrow(table) == by_arrow
    assert as_text(table.frame) == as_text(written)


@pytest.fixture(params=["by pyarrow", "by Spark"])
def either_reader(request, spark):
    """Only Spark knows the first setting. It changes no file that these tests write."""
    with (
        session_setting(spark, "spark.sql.parquet.int96TimestampConversion", str(request.param == "by Spark")),
        session_setting(spark, "spark.sql.legacy.parquet.nanosAsLong", "true"),
    ):
        yield request.param


def test_units_and_empty_columns_of_several_files_become_one_type(read, write, either_reader):
    at = pd.Timestamp("2024-01-31 17:00:00.123456")
    busy = {"wait": pa.array([2 * 10**9], pa.duration("ns")), "user": [{"at": at}], "tags": [["a"]], "note": ["x"]}
    busy["user"] = pa.array(busy["user"], pa.struct([("at", pa.timestamp("ns"))]))
    quiet = {"wait": pa.array([3], pa.duration("s")), "user": [{"age": 7}], "tags": [[]], "note": pa.nulls(1, "double")}
    table = read(write({"a": pa.table(busy), "b": pa.table(quiet | {"__index_level_0__": [5]})}))
    assert is_by_arrow(table) == (either_reader == "by pyarrow")
    rows = table.frame.selectExpr("bigint(wait)", "unix_micros(user.at)", "user.age", "tags", "note").collect()
    assert sorted(rows) == [(2, at.value // 1000, None, ["a"], "x"), (3, None, 7, [], None)]


def test_a_model_that_learned_ticks_still_gets_them(read, write):
    folder = write({"a": pa.table({"wait": pa.array([2000], pa.duration("ms"))})})
    assert read(folder, [Column("wait", "number")]).frame.first().wait == 2000
    assert read(folder, [Column("wait", "number", time_format=DURATION)]).frame.first().wait == timedelta(seconds=2)


def test_a_column_that_spark_lacks_the_type_of_stops_only_what_needs_it(read, write, either_reader):
    table = read(write({"d=1/a": pa.table({"y": [1], "opens": [time(9, 30)]})}))
    assert table.narrowed(["y", "d"]).frame.collect() == [(1, 1)]
    if either_reader == "by pyarrow":
        assert table.frame.collect() == [(1, "09:30:00", 1)]
    else:
        with pytest.raises(UserError, match=r"'opens'.*times of day"):
            table.frame.collect()


def test_a_categorical_in_an_encoding_that_pyarrow_cannot_restore_is_left_to_spark(read, tmp_path):
    rows = pa.table({"x": pa.array(["a"]).dictionary_encode()})
    pq.write_table(rows, tmp_path / "rows", use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    assert read(tmp_path).frame.collect() == [("a",)]


def test_a_large_file_is_split_among_tasks_by_its_row_groups(read, tmp_path):
    pq.write_table(pa.table({"y": range(1000)}), tmp_path / "rows", row_group_size=100)
    assert read(tmp_path).batches(["y"]).map(lambda batches: [sum(map(len, batches))]).collect() == [500, 500]


def test_what_a_stream_has_not_committed_is_not_read(spark, read, write):
    folder = write({"in/a": pa.table({"y": [1], "day": ["2024-01-31"]})})
    stream = spark.readStream.schema("y long, day string").parquet(str(folder / "in")).writeStream.partitionBy("day")
    stream.trigger(availableNow=True).start(
        str(folder / "log"), checkpointLocation=str(folder / "c")
    ).awaitTermination()
    [part] = folder.glob("log/day=*/part-*")
    shutil.copy(part, part.with_name("part-of-a-failed-batch.parquet"))
    windowed = read(folder / "log", run_date=date(2024, 1, 31), window_column="day")
    assert [table.frame.count() for table in (windowed, read(part.parent), read(folder / "log/day=*"))] == [1, 1, 1]
