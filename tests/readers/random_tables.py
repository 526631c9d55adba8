"""Random tables of every Parquet type, and the tools that write them."""

from datetime import date, time
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

WORDS = ["red", "Red ", "007", "Zürich", "", "1e+10", "x" * 70, "a,b", "2024-01-31"]
WHOLES = [0, 1, 7, 100]
TICKS = [0, 1, 86_399, 1_706_720_400]
DECIMALS = [Decimal("0.10"), Decimal("-499.99"), Decimal(7)]

# Spark reads these itself.
COMMON = {
    **{name: (pa.type_for_alias(name), WHOLES) for name in ("int8", "int16", "int32", "uint8", "uint16", "uint32")},
    "int64": (pa.int64(), [*WHOLES, -(2**63)]),
    "uint64": (pa.uint64(), [*WHOLES, 2**64 - 1]),
    "float": (pa.float32(), [0.5, 499.99, -0.0, np.inf]),
    "double": (pa.float64(), [0.1, -2.5, 1e300, np.inf]),
    **{f"decimal{digits}": (pa.decimal128(digits, 2), DECIMALS) for digits in (9, 18, 30)},
    "flag": (pa.bool_(), [True, False]),
    "text": (pa.string(), WORDS),
    "large.text": (pa.large_string(), WORDS),
    "coded": (pa.dictionary(pa.int32(), pa.string()), WORDS),
    "bytes": (pa.binary(), [b"", b"\xff\0"]),
    "day": (pa.date32(), [date(1969, 12, 31), date(2024, 2, 29)]),
    "wall": (pa.timestamp("ms"), [each * 1000 + 5 for each in TICKS]),
    "instant": (pa.timestamp("us", "Asia/Tokyo"), [each * 10**6 + 5 for each in TICKS]),
    "tags": (pa.list_(pa.string()), [[], ["a"], ["a", None, "B"]]),
    "ids": (pa.large_list(pa.int64()), [[], [1], [2**60, 3, 4]]),
    "vector": (pa.list_(pa.float32()), [[0.5, 1.0], [-3.0, 17.0]]),
    "weights": (pa.map_(pa.string(), pa.float64()), [[], [("a", 1.0), ("b", 0.5)]]),
    "user": (
        pa.struct({"age": pa.int32(), "home": pa.struct({"city": pa.string()})}),
        [{"age": 3}, {"age": 30, "home": {"city": "Oslo"}}],
    ),
    "visits": (pa.list_(pa.struct({"at": pa.date32(), "n": pa.list_(pa.int8())})), [[], [{"at": 3, "n": [1]}, None]]),
}
# It reads these as integers, or not at all.
OTHERS = {
    "nanos": (pa.timestamp("ns"), [each * 10**9 for each in TICKS]),
    **{f"wait_{unit}": (pa.duration(unit), [0, 10**9, 17 * 10**9]) for unit in ("ms", "us", "ns")},
    "opens": (pa.time64("us"), [time(0), time(0, 0, 17, 500_000), time(23, 59)]),
    "half": (pa.float16(), list(np.float16([0.5, 17]))),
    "nothing": (pa.null(), [None]),
}
if hasattr(pa, "uuid"):
    OTHERS["device"] = (pa.uuid(), [UUID(int=number).bytes for number in (1, 2**127)])


def random_table(random, types, rows=60):
    """Most of these types, in any order, with nulls in most columns."""
    columns = {}
    for name in random.permutation(list(types))[: len(types) - 2].tolist():
        type, values = types[name]
        pool = pa.array([*values, None][: len(values) + (random.random() < 0.8)], type)
        columns[name] = pool.take(random.integers(len(pool), size=rows))
    return pa.table({"row": range(rows), **columns})


def _by_pyarrow(table, path, random, spark):
    def encodings(type):
        if pa.types.is_floating(type) and type != pa.float16():
            return ["PLAIN", "BYTE_STREAM_SPLIT"] if spark.version >= "4.3" else ["PLAIN"]
        if pa.types.is_integer(type) or pa.types.is_temporal(type):
            return ["PLAIN", "DELTA_BINARY_PACKED"]
        is_bytes = type in (pa.string(), pa.large_string(), pa.binary())
        return ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"] if is_bytes else ["PLAIN"]

    flat = [field for field in table.schema if not pa.types.is_nested(field.type)]
    chosen = {field.name: str(random.choice(encodings(field.type))) for field in flat if random.random() < 0.7}
    pq.write_table(
        table,
        path,
        row_group_size=int(random.integers(10, 70)),
        use_dictionary=[name for name in table.column_names if name not in chosen],
        column_encoding=chosen,
        compression=str(random.choice(["none", "snappy", "gzip", "zstd", "lz4"])),
        data_page_version=str(random.choice(["1.0", "2.0"])),
        use_compliant_nested_type=bool(random.integers(2)),
        dictionary_pagesize_limit=int(random.choice([16, 2**20])),
    )


def _by_pandas(table, path, random, spark):
    import pandas as pd

    frame = table.to_pandas(types_mapper=lambda type: pd.ArrowDtype(type) if pa.types.is_integer(type) else None)
    frame = frame.drop(columns=["weights", "device", "ids", "visits"], errors="ignore")  # it cannot write these back
    frame.set_axis(random.permutation(len(frame))).to_parquet(path, coerce_timestamps="us")


def _by_polars(table, path, random, spark):
    table = table.select([name for name in table.column_names if name != "device"])  # it would write plain bytes
    pytest.importorskip("polars").from_arrow(table).write_parquet(path, row_group_size=25)


def _by_duckdb(table, path, random, spark):
    # It writes durations as intervals, which no reader here takes, and has no half-precision floats.
    table = table.select([name for name in table.column_names if not name.startswith(("wait", "half"))])
    options = "PARQUET_VERSION V2, DICTIONARY_SIZE_LIMIT 0" if spark.version >= "4.3" else "PARQUET_VERSION V1"
    pytest.importorskip("duckdb").from_arrow(table).query("rows", f"COPY rows TO '{path}' (FORMAT parquet, {options})")


def _by_spark(table, path, random, spark):
    pq.write_table(table.select([name for name in table.column_names if name not in OTHERS]), plain := f"{path}.plain")
    options = {"parquet.writer.version": "v2", "parquet.enable.dictionary": str(bool(random.integers(2)))}
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", str(bool(random.integers(2))))
    try:
        spark.read.parquet(plain).write.options(**options).parquet(str(path))
    finally:
        spark.conf.unset("spark.sql.parquet.writeLegacyFormat")


WRITERS = {"pyarrow": _by_pyarrow, "pandas": _by_pandas, "polars": _by_polars, "DuckDB": _by_duckdb, "Spark": _by_spark}
