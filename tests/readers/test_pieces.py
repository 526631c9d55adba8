"""Sorting a table's rows by their piece gives the order of the input."""

from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gbdtlr_spark.readers import Table, read_table
from gbdtlr_spark.readers.table import PIECE
from tests.readers.conftest import configured
from tests.readers.test_files import session_setting

ROWS = pd.DataFrame({"label": range(900), "x": 1.5})
WRITERS = {
    "csv": lambda rows, path: rows.to_csv(path, index=False),
    "json": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "libsvm": lambda rows, path: path.write_text("".join(f"{n} 1:1.5\n" for n in rows.label)),
    "parquet": lambda rows, path: rows.to_parquet(path, index=False, row_group_size=100),
    "orc": lambda rows, path: rows.reset_index(drop=True).assign(_metadata=1).to_orc(path),
}


def in_order(table):
    partitions = table.batches(["label"], in_pieces=True).map(lambda batches: [list(batches)]).collect()
    parts = [pa.Table.from_batches(batches) for batches in partitions if batches]
    pieces = [piece for part in parts for piece in part[PIECE].unique().to_pylist()]
    assert len(pieces) == len(set(pieces))
    return pa.concat_tables(parts).sort_by(PIECE)["label"].to_pylist()


@pytest.mark.parametrize("format", WRITERS)
def test_files_are_in_the_natural_order_of_their_names(spark, tmp_path, format):
    for day, (start, end) in zip([2, 9, 10], pairwise([0, 50, 700, 900]), strict=True):
        WRITERS[format](ROWS[start:end], tmp_path / f"day {day}")
    with session_setting(spark, "spark.sql.files.maxPartitionBytes", "4000"), ExitStack() as caches:
        config = configured({"data_label": "label"})
        table = read_table(spark, str(tmp_path), config, caches=None if format == "json" else caches)
        assert in_order(table) == list(range(900))


def test_a_frame_keeps_its_order_through_a_filter_and_the_cache(spark):
    with session_setting(spark, "spark.sql.execution.arrow.pyspark.enabled", "true"):
        table = Table.of(spark.createDataFrame(ROWS)).where("label", lambda labels: np.asarray(labels) % 2 == 0)
    with table.cached(["label"]) as cached:
        assert in_order(cached) == list(range(0, 900, 2))
