"""Files, folders and tables, through Spark."""

import gzip
import json
import subprocess
import sys
from contextlib import contextmanager
from datetime import date

import pyarrow as pa
import pytest

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers import overlaps_input, read_table
from gbdtlr_spark.settings.config import load_config
from gbdtlr_spark.values.columns import Column
from tests.readers.conftest import configured


@contextmanager
def session_setting(spark, key, value):
    spark.conf.set(key, value)
    try:
        yield
    finally:
        spark.conf.unset(key)


def rows(table):
    return sorted(map(tuple, table.frame.collect()))


def test_files_of_one_folder_may_differ_in_dialect_and_order(read, write):
    folder = write(
        {
            "shop=007/a [1].csv": "y,a.b,城市 名\n1,2,x\n",
            "shop=007/same.csv": "y,a.b,城市 名\n0,9,w\n",
            "shop=a%2Fb/b.csv.gz": gzip.compress("\ufeffTitle\r\n城市名;Y;A.B\r\nz;0;NA\r\n".encode()),
            "shop=c/empty.csv": "",
            "_SUCCESS": "",
        }
    )
    table = read(folder)
    assert table.frame.dtypes == [
        ("y", "bigint"),
        ("a.b", "bigint"),
        ("城市 名", "string"),
        ("shop", "string"),
    ]
    assert set(table.frame.collect()) == {(1, 2, "x", "007"), (0, 9, "w", "007"), (0, None, "z", "a/b")}
    assert rows(read(folder / "shop=007" / "a [1].csv")) == [(1, 2, "x")]
    assert rows(read(folder / "*" / "s*.csv")) == [(0, 9, "w", "007")]


def test_plain_files_are_split_unless_their_rows_span_lines(spark, read, write):
    notes = [f'a,b\n\n"{n}"\n1,c' for n in range(300)]
    spanning = "".join('{},"{}"\n'.format(n, note.replace('"', '""')) for n, note in enumerate(notes))
    plain = "".join(f'{n},"a,b"\n' for n in range(300))
    folder = write({"plain.csv": "Title\ny,note\n" + plain, "spanning.csv": "y,note\n" + spanning})
    with session_setting(spark, "spark.sql.files.maxPartitionBytes", "2000"):
        before = spark.sql("SET").collect()
        table = read(folder / "plain.csv")
        assert table.frame.rdd.getNumPartitions() > 1
        assert rows(table) == [(n, "a,b") for n in range(300)]
        assert rows(read(folder / "spanning.csv")) == list(enumerate(notes))
        assert spark.sql("SET").collect() == before
    assert spark.sql("SHOW VIEWS IN global_temp").where("namespace = 'global_temp'").isEmpty()


def test_times_are_utc_in_any_session_and_their_order_is_remembered(spark, read, write):
    folder = write({"t.csv": "y\tat\n1\t31/01/1970 00:00\n".encode("utf-16")})
    with session_setting(spark, "spark.sql.session.timeZone", "Asia/Tokyo"):
        table = read(folder, input_encoding="utf-16")
        assert table.frame.selectExpr("unix_seconds(at)").first()[0] == 30 * 86_400
    assert table.time_formats == {"at": "day-first"}


def test_a_row_of_missing_values_is_scored(read, write):
    table = read(write({"t.csv": "a,b\n1,x\n,\n\n"}), [Column("a", "number"), Column("b", "category")])
    assert table.frame.collect() == [(1, "x"), (None, None)]


def test_a_thousand_columns_with_any_names(read, write):
    names = ["y", "value", "_metadata", "file_path", "result", "a`b", *(f"c{n}" for n in range(994))]
    table = read(write({"wide.csv": "\n".join(map(",".join, [names, map(str, range(1000))]))}))
    assert table.frame.first().asDict() == dict(zip(names, range(1000), strict=True))


def test_json_lines_are_typed_like_delimited_text(read, write):
    lines = '\ufeff{"y": true, "n": 1, "code": "007", "at": "2024-01-31", "tags": [1]}\n'
    lines += '\n{"n": "NA", "y": false}\n'
    table = read(write({"part=a/rows.json": lines}), data_exclude="tags")
    assert table.frame.select("y", "n", "code", "at", "tags", "part").collect() == [
        (True, 1, "007", date(2024, 1, 31), "[1]", "a"),
        (False, None, None, None, None, "a"),
    ]


def test_json_as_python_writes_it(read, write):
    row = {"a": float("nan"), "b": -float("inf"), "ad": 12345678.0, "query": "\ufffd {", "s": {"n": float("nan")}}
    folder = write({"rows.jsonl": json.dumps(row, ensure_ascii=False)})
    kinds = {"a": "number", "b": "number", "ad": "category", "query": "category", "s.n": "number", "absent": "number"}
    table = read(folder, [Column(name, kind) for name, kind in kinds.items()])
    expected = {"a": None, "b": -float("inf"), "ad": "12345678", "query": "\ufffd {", "s.n": None, "absent": None}
    assert table.frame.first().asDict() == expected


def test_a_key_that_many_lines_all_lack_is_no_column(read, write):
    assert read(write({"rows.jsonl": '{"a": 1}\n' * 100}), [Column("b", "number")]).columns == ["a"]


def test_a_table_is_read_like_the_one_that_it_joins(spark, read, write):
    folder = write({"train.csv": ",y,at,code\n0,1,31/01/2024,A\n", "next.csv": "y,at,code\n1,01/02/2024,1.10\n"})
    training = read(folder / "train.csv")
    assert training.columns == ["y", "at", "code"]
    validation = read_table(spark, str(folder / "next.csv"), configured({}), like=training)
    assert rows(validation) == [(1, date(2024, 2, 1), "1.10")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"a.csv": "y,a\n1,2\n", "b.csv": "y,b\n1,2\n"},
            r"b.csv has other columns than .*a.csv: it lacks \['a'\]",
        ),
        (
            {"a.csv": b"y,a\n" + b"1,abcdefg\n" * 60_000 + b"1,\xe9\n"},
            "a.csv, line 60,002, near .* input.encoding",
        ),
        ({"a.csv.gz": gzip.compress(b"y,a\n1,2\n")[:-12]}, "Cannot read .*a.csv.gz"),
        ({"a.csv": "\n"}, "is empty"),
        ({"_a.csv": "y\n1\n"}, "no data files"),
        ({"a.json": '{"y": 1}\n{"y": \n'}, r"a.json: the line '\{\"y\": ' is not a whole JSON object"),
        ({"a.json": b'{"y": "\xe9"}'}, "a.json holds bytes that are not UTF-8"),
        ({"a": pa.table({"y": [1], "x": [1]}), "b": pa.table({"y": [1]})}, r"b has other .* lacks \['x'\]"),
        ({"a": pa.table({"x": [1]}), "b": pa.table({"x": ["1"]})}, "'x' is string in .*b, but bigint in"),
        ({"a": pa.table({"x": [1]}), "notes.txt": "Some notes on the data"}, "Cannot read .*notes.txt"),
        ({"a": pa.table({"x": [1]}), "_delta_log/0.json": "{}"}, "Delta table"),
        ({"a": pa.table({"x": [1]}), "day=1/b": pa.table({"x": [1]})}, "is partitioned by"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_broken_inputs_are_refused(read, write, files, message):
    with pytest.raises(UserError, match=message):
        read(write(files))


@pytest.mark.parametrize("source", ["train.csv.gz", "clicks", "db.clicks", "no/such/*.csv"])
def test_a_missing_input_is_named(read, source):
    with pytest.raises(UserError, match="does not exist"):
        read(source)


def test_parquet_files_are_joined_by_name(read, write):
    one, other = pa.table({"y": [1], "user age": [2]}), pa.table({"USER_AGE": [2.5], "y": [0]})
    folder = write({"parts/shop=007/a": one, "parts/shop=8/b": other, "nested/a": one, "nested/more/b": one})
    assert rows(read(folder / "parts")) == [(0, 2.5, "8"), (1, 2.0, "007")]
    assert rows(read(folder / "parts/shop=8", [Column("shop", "number")])) == [(2.5, 0, 8)]
    assert rows(read(folder / "nested")) == [(1, 2), (1, 2)]


def test_a_new_column_stops_only_what_would_use_it(read, write):
    folder = write({"a": pa.table({"y": [0], "x": [2]}), "b": pa.table({"y": [1], "x": [3], "new": ["n"]})})
    with pytest.raises(UserError, match=r"'new'.*data.exclude"):
        read(folder)
    expected = [(0, 2, None), (1, 3, "n")]
    assert rows(read(folder, data_exclude="new")) == rows(read(folder, [Column("x", "number")])) == expected


def test_orc_and_catalog_tables(spark, read, tmp_path):
    spark.range(4, numPartitions=2).write.format("orc").option("path", str(tmp_path)).saveAsTable("reading_orc")
    try:
        assert rows(read(tmp_path)) == rows(read("default.reading_orc")) == [(0,), (1,), (2,), (3,)]
        assert overlaps_input(spark, "reading_orc", str(tmp_path / "scores"))
    finally:
        spark.sql("DROP TABLE reading_orc")


def test_outputs_that_overlap_the_input(spark, write):
    folder = write({"logs/a.csv": "y\n1\n"})
    cases = [
        ("logs", "logs"),
        ("logs", "logs/out"),
        ("logs/*.csv", "logs"),
        ("logs", "logs2"),
        ("logs/a.csv", "logs/b"),
    ]
    found = [overlaps_input(spark, str(folder / source), str(folder / output)) for source, output in cases]
    assert found == [True, True, True, False, False]


def test_executors_need_no_pydantic():
    check = "import sys, gbdtlr_spark.readers; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_the_published_files(spark, read, public_data, pytestconfig):
    raw = public_data / "raw"
    criteo = read_table(spark, str(raw / "criteo-dac.tsv.gz"), load_config(pytestconfig.rootpath / "conf/criteo.toml"))
    assert [kind for _, kind in criteo.frame.dtypes] == ["bigint"] * 14 + ["string"] * 26
    adult = read(raw / "adult-test.csv.gz", input_columns="c1..c14,y").frame
    assert dict(adult.groupBy("y").count().collect()) == {"<=50K.": 12_435, ">50K.": 3_846}
    assert read(raw / "bank-full.csv.gz").frame.first()[:2] == (58, "management")
    assert read(raw / "a9a.test.gz", [Column("features", "vector", 123)]).frame.first().features.size == 123


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_many_small_files_share_a_few_tasks(read, write, format):
    files = {
        f"{n}.{format}": f"y,x\n1,{n}\n" if format == "csv" else pa.table({"y": [1], "x": [n]}) for n in range(200)
    }
    frame = read(write(files)).frame
    assert frame.rdd.getNumPartitions() == 2
    assert sorted(row.x for row in frame.collect()) == list(range(200))
