"""The commands and the stages as clients of a Spark Connect server, against what a classic session gives."""

import json
import os
import sys
from datetime import time, timedelta
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.classification import GBTClassifier
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession
from sklearn.metrics import log_loss

from gbdtlr_spark import (
    DistributedLogisticRegression,
    DistributedLogisticRegressionModel,
    GBDTLRClassifier,
    GBDTLRModel,
    LeafEncoder,
    Scorer,
)
from gbdtlr_spark.readers import Table, read_table
from gbdtlr_spark.readers.pieces import PIECE
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.files import encrypts_parquet, hadoop_setting, open_output
from scripts.platforms.jars import SPARK_JARS
from scripts.platforms.processes import QUICK_JVM, free_port, is_listening, server, wait_for
from scripts.platforms.s3 import BUCKET, s3_server
from tests.clicks import click_table
from tests.system.commands import flags, gbdtlr, run

ROWS = click_table(2000).to_pandas().assign(seen=pd.date_range("2026-03-01", periods=2000, freq="7min", unit="ns"))
SETTINGS = {"trees.count": 2, "trees.depth": 2, "linear.l2": 1e-3, "linear.tolerance": 1e-5, "features.crosses": 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("connect")
    ROWS.to_parquet(folder / "rows.parquet")
    return folder


def training(folder, name):
    return [
        "train",
        "--input",
        folder / "rows.parquet",
        "--label",
        "click",
        "--output",
        folder / name,
        *flags(SETTINGS),
    ]


@pytest.fixture(scope="module")
def classic(folder):
    code, printed = run(
        [sys.executable, "-c", "from gbdtlr_spark.cli.main import main; main()", *training(folder, "classic")]
    )
    assert code == 0, printed
    return Scorer.load(folder / "classic").predict_proba(ROWS)[:, 1]


@pytest.fixture(scope="module")
def s3(folder):
    with s3_server(folder) as started:
        yield started


@pytest.fixture(scope="module")
def remote(folder, s3, classic):
    port = free_port()
    conf = s3.spark | {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    conf |= {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": 2, "spark.driver.extraJavaOptions": QUICK_JVM}
    command = [SPARK_JARS.parent / "bin" / "spark-submit", "--master", "local[2]"]
    command += [word for key, value in conf.items() for word in ("--conf", f"{key}={value}")]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    with server(command, log := folder / "server.log", os.environ | {"SPARK_HOME": str(SPARK_JARS.parent)}) as process:
        wait_for(lambda: is_listening(port), log, process)
        with mock.patch.dict(os.environ, SPARK_REMOTE=f"sc://127.0.0.1:{port}"):
            yield


@pytest.fixture
def spark(remote):
    session = SparkSession.builder.getOrCreate()
    assert ".connect." in type(session).__module__
    yield session
    session.stop()


def test_the_commands_give_the_classic_sessions_model_and_scores(remote, folder, classic):
    gbdtlr(*training(folder, "model"))
    np.testing.assert_allclose(Scorer.load(folder / "model").predict_proba(ROWS)[:, 1], classic, rtol=0, atol=1e-6)
    assert "already exists" in gbdtlr(*training(folder, "model"), code=2)

    ROWS.to_csv(folder / "rows.csv.gz", index=False)
    gbdtlr("registry", "add", folder / "registry", "--model", folder / "model", "--promote")
    gbdtlr("score", "--model", folder / "registry", "--input", folder / "*.gz", "--output", folder / "scores")
    np.testing.assert_allclose(pq.read_table(folder / "scores")["probability"], classic, rtol=0, atol=1e-6)
    using = ["--model", folder / "model", "--input", folder / "rows.parquet"]
    assert json.loads(gbdtlr("evaluate", *using))["log_loss"] == pytest.approx(log_loss(ROWS["click"], classic))
    again = ["--output", folder / "refreshed", "--set", "refresh.skip_learned=false"]
    assert "Refreshed on 2,000 rows" in gbdtlr("refresh", *using, *again)
    assert "one lies inside the other" in gbdtlr("score", *using, "--output", folder, code=2)


def test_a_mounted_output_keeps_its_scheme_and_the_servers_settings_are_seen(spark, folder):
    assert str(open_output(spark, folder / "out")) == f"file:{folder}/out"
    assert hadoop_setting(spark, "fs.s3a.path.style.access") == "true" and not encrypts_parquet(spark)


def test_fit_gives_the_classic_sessions_model_which_saves_to_s3_and_loads(spark, s3, classic):
    rows, path = spark.createDataFrame(ROWS).coalesce(1), f"s3a://{BUCKET}/model"
    fitted = GBDTLRClassifier(labelCol="click", settings=SETTINGS).fit(rows)
    fitted.save(path)
    fitted.setProbabilityCol("p").write().overwrite().save(path)
    model = GBDTLRModel.load(path)
    np.testing.assert_allclose([row.p[1] for row in model.transform(rows).collect()], classic, rtol=0, atol=1e-6)
    assert len(model.evaluate(rows, by="site")["segments"]) == 3


def test_the_leaf_encoder_and_the_regression(spark, folder):
    points = [(Vectors.dense(x % 5, x % 3), float(x % 5 > 2)) for x in range(60)]
    vectors = spark.createDataFrame(points, ["features", "label"]).coalesce(1)
    trees = GBTClassifier(maxIter=2, maxDepth=2, leafCol="numbers", seed=0).fit(vectors)
    encoder = LeafEncoder.from_gbt(trees)
    for row in encoder.transform(trees.transform(vectors)).collect():
        assert row.leaves.indices.tolist() == [row.numbers[0], encoder.leafCounts[0] + row.numbers[1]]
    DistributedLogisticRegression(regParam=0.01).fit(vectors).save(f"{folder}/regression")
    regression = DistributedLogisticRegressionModel.load(f"{folder}/regression")
    assert [row.prediction == row.label for row in regression.transform(vectors).collect()] == [True] * 60


def test_text_whose_rows_span_lines_in_partition_folders(spark, folder):
    for shop in ("a", "b c"):
        (folder / "text" / f"shop={shop}").mkdir(parents=True)
        (folder / "text" / f"shop={shop}" / "rows.csv").write_bytes('y;note\r\n1;"é\r\nb"\r\n0;c\r\n'.encode("cp1252"))
    table = read_table(spark, str(folder / "text"), Config().updated({"input.encoding": "cp1252"}))
    assert sorted(table.frame.collect()) == [(0, "c", "a"), (0, "c", "b c"), (1, "é\nb", "a"), (1, "é\nb", "b c")]


def test_parquet_files_keep_their_units_and_their_order(spark, folder):
    (folder / "waits").mkdir()
    for day, unit in ((2, "s"), (10, "ms")):
        waits = pa.array([timedelta(seconds=day * 10_000 + n) for n in range(10_000)], pa.duration(unit))
        pq.write_table(pa.table({"wait": waits, "opens": [time(9)] * 10_000}), folder / "waits" / f"day{day}")
    spark.conf.set("spark.sql.files.maxPartitionBytes", "20000")  # so that a footer is in one of several splits
    try:
        table = read_table(spark, str(folder / "waits"), Config())
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    rows = pa.Table.from_batches(table.batches(["wait"], in_pieces=True).collect()).sort_by(PIECE)
    assert [each.total_seconds() for each in rows["wait"].to_pylist()] == [
        *range(20_000, 30_000),
        *range(100_000, 110_000),
    ]
    numbers = Table.of(spark.range(50, numPartitions=3)).batches(["id"], in_pieces=True).collect()
    assert pa.Table.from_batches(numbers[::-1]).sort_by(PIECE)["id"].to_pylist() == list(range(50))
