"""Tables that break other tools, and bad input that must stop before any training."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from gbdtlr_spark.errors import UserError
from tests.clicks import click_table, evaluate, fit, frame_of, quick, score


def test_awkward_columns_train_and_score(spark, tmp_path):
    rows = np.arange(400)
    table = pa.table(
        {
            "forty levels": (rows % 40).astype(str),
            "every.row its own": [f"用户{row}" for row in rows],
            "one `level`": ["x"] * 400,
            "${env:HOME}": pa.nulls(400, pa.float64()),
            "no text": pa.nulls(400, pa.string()),
            "weight": [1.0, None, np.nan, np.inf] * 100,
            "label": rows % 3 == 0,
            "key": [datetime(2024, 1, 1, tzinfo=timezone.utc) + timedelta(hours=int(row)) for row in rows],
            "click": np.where(rows % 40 < 13, "Yes", "no"),
        }
    )
    frame = frame_of(spark, table, tmp_path)
    fitted = fit(frame, quick())
    scored = score(frame, fitted.model).select("click", "prediction").collect()
    assert len(fitted.model.columns) == 8
    assert [row.prediction for row in scored] == table["click"].to_pylist()


@pytest.mark.parametrize(
    "rows",
    [
        [(1.0, "a", 0), (2.0, "b", 1)],
        [(1.0, "a", row % 2) for row in range(6)],
        [(0.0, str(row), row % 2) for row in range(20)],
    ],
    ids=["two rows", "constant columns", "more levels than fitting rows"],
)
def test_tiny_tables_give_a_model(spark, rows):
    frame = spark.createDataFrame(rows, "x double, name string, click int")
    assert evaluate(frame, fit(frame, quick()).model, quick())["log_loss"] < 0.75


def test_a_sparse_and_a_dense_vector_are_one_row(spark):
    rows = [(Vectors.sparse(3, {row % 3: 1.0 + row}), int(row % 3 == 1)) for row in range(90)]
    model = fit(spark.createDataFrame(rows, ["features", "click"]), quick()).model
    both = spark.createDataFrame([(Vectors.sparse(3, {1: 50.0}),), (Vectors.dense(0, 50, 0),)], ["features"])
    sparse, dense = score(both, model).collect()
    assert sparse.probability == dense.probability > 0.5


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda f: f, {"data.label": "clik"}, r"no column 'clik'.*Did you mean 'click'"),
        (lambda f: f.withColumn("click", F.expr("nullif(click, 1)")), {}, r"'click' is null or empty in \d+ rows"),
        (lambda f: f.withColumn("click", F.expr("IF(age > 60, 'NA', string(click))")), {}, "'NA' in .* missing value"),
        (lambda f: f.where("click = 1"), {}, "at least two classes"),
        (lambda f: f.where("false"), {}, "no rows"),
        (lambda f: f.withColumn("w", F.lit(-1)), {"data.weight_column": "w"}, r"'w' is negative.*-1"),
        (lambda f: f.withColumn("w", F.col("click")), {"data.weight_column": "w"}, "every row that counts is '1'"),
        (lambda f: f, {"data.label": "bid"}, "ids or measurements"),
        (lambda f: f, {"data.exclude": "agee"}, "data.exclude names"),
        (lambda f: f, {"data.time_column": "age"}, r"'age' is null in \d+ rows"),
        (lambda f: f, {"data.label": "site", "sampling.negative_rate": 0.5}, "needs two classes"),
        (lambda f: f, {"sampling.negative_rate": 0.001}, "leaves hardly any"),
        (lambda f: f, {"linear.memory_gb": 1e-6}, r"features.hash_bits.*linear.memory_gb"),
        (lambda f: f.withColumn("tags", F.array(F.array("site"))), {}, r"'tags' is of type array<array.*data.exclude"),
        (lambda f: f.select("click"), {}, "no column to learn from"),
        (lambda f: f.selectExpr("click", *(f"1 AS x{n}" for n in range(5001))), {}, "limit is 5,000"),
    ],
)
def test_bad_input_is_refused_with_its_cause(spark, tmp_path, change, settings, message):
    with pytest.raises(UserError, match=message):
        fit(change(frame_of(spark, click_table(300), tmp_path)), quick(settings))


@pytest.mark.slow
def test_a_thousand_columns_train_and_score(spark, tmp_path):
    random = np.random.default_rng(0)
    values = {f"x{n}": random.normal(size=2000) for n in range(700)}
    values |= {f"c{n}": random.choice(list("abcd"), 2000) for n in range(300)}
    frame = frame_of(spark, pa.table(values | {"click": (values["x3"] > 0) & (values["c7"] != "a")}), tmp_path)
    fitted = fit(frame, quick())
    assert fitted.record.as_json()["metrics"]["auc"] > 0.95
    assert score(frame, fitted.model).where("prediction = click").count() > 1900


@pytest.mark.slow
def test_five_hundred_trees_need_no_checkpoint_directory(spark, tmp_path):
    fitted = fit(frame_of(spark, click_table(2000), tmp_path), quick({"trees.count": 500, "trees.depth": 1}))
    assert len(fitted.model.layout.forest) == 500
    assert fitted.record.as_json()["metrics"]["normalized_entropy"] < 0.95
    assert spark.sparkContext.getCheckpointDir() is None
