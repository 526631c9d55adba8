"""Random Parquet files of five tools: each of our readers gives Spark's rows, and `Scorer` gives `score`'s answers."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.readers.columnar import parquet
from gbdtlr_spark.scoring.scored_table import Outputs, ScoredTable
from gbdtlr_spark.serving.reader import RowReader
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.tuning.roles import choose_converter
from gbdtlr_spark.values.arrays import one_array
from tests.model.random_models import random_model
from tests.readers.random_tables import COMMON, OTHERS, WRITERS, random_table
from tests.readers.test_files import session_setting
from tests.readers.test_parquet import as_text, is_by_arrow

SEEDS = range(int(os.environ.get("GBDTLR_SEEDS", "1")))


def written(spark, folder, writer, seed, types):
    random = np.random.default_rng([seed, list(WRITERS).index(writer)])
    WRITERS[writer](random_table(random, types), folder / "rows", random, spark)
    return folder / "rows"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("writer", WRITERS)
def test_every_reader_gives_the_rows_of_spark(spark, read, tmp_path, monkeypatch, writer, seed):
    if writer == "DuckDB" and spark.version < "4":
        pytest.skip("Spark 3.5 refuses DuckDB's padded bit-packed runs itself, so it has no rows to compare with")
    path = written(spark, tmp_path, writer, seed, COMMON)
    mounted = read(path)
    monkeypatch.setattr(parquet, "is_mounted", lambda *_: False)  # as for a file in an object store
    fetched = read(path)
    monkeypatch.setattr(parquet, "_MOST_FETCHED_BYTES", 100)
    by_spark = read(path)
    assert list(map(is_by_arrow, [mounted, fetched, by_spark])) == [True, True, False]
    expected = as_text(spark.read.parquet(str(path)))
    for table in (mounted, fetched, by_spark):
        assert as_text(table.frame) == expected


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("writer", WRITERS)
def test_scorer_gives_the_probabilities_of_score(spark, read, tmp_path, writer, seed):
    types = {name: each for name, each in (COMMON | OTHERS).items() if name not in ("bytes", "visits")}
    path = written(spark, tmp_path, writer, seed, types)
    with session_setting(spark, "spark.sql.legacy.parquet.nanosAsLong", "true"):
        table = read(path)
        sample = pa.Table.from_batches(table.batches(table.columns).collect())
        values = {name: one_array(sample[name]) for name in table.columns}
        columns = choose_converter(values, {}, Config()).columns
        model = random_model(seed, columns=columns)
        scored = ScoredTable(read(path, model.converter.needed), model, outputs=Outputs(keep="row"))
        expected = [row.probability for row in sorted(scored.frame.collect())]

    scorer, rows = Scorer(model), pq.read_table(path)
    numbers, keys = (
        getattr(model.converter.rows(model.converter.converted(sample)), each) for each in ("numbers", "keys")
    )
    forms = [
        rows,
        rows.to_pylist(),
        rows.to_pandas(integer_object_nulls=True),
        pytest.importorskip("polars").from_arrow(rows),
    ]
    for form in forms:
        read_rows, _ = RowReader(model.converter).read(form)
        np.testing.assert_array_equal(read_rows.numbers, numbers)
        np.testing.assert_array_equal(read_rows.keys, keys)
        np.testing.assert_allclose(scorer.predict_proba(form)[:, 1], expected, rtol=0, atol=1e-12)
