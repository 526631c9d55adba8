import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from sklearn.metrics import log_loss

from gbdtlr_spark import DistributedLogisticRegression, GBDTLRClassifier, Scorer
from tests.clicks import click_table, frame_of

pytestmark = pytest.mark.slow


def test_models_load_transform_and_evaluate_under_connect_and_fit_refuses(spark, tmp_path):
    table = click_table(2000)
    GBDTLRClassifier(labelCol="click", maxIter=3).fit(frame_of(spark, table, tmp_path)).save(f"{tmp_path}/model")
    (tmp_path / "table0.parquet").rename(tmp_path / "rows.parquet")
    vectors = spark.createDataFrame([(Vectors.dense(x, 0), float(x > 2)) for x in range(6)], ["features", "label"])
    DistributedLogisticRegression(regParam=0.01).fit(vectors).save(f"{tmp_path}/regression")

    client = Path(__file__).with_name("under_connect.py")
    subprocess.run([sys.executable, client, tmp_path], check=True, timeout=240, cwd=tmp_path)

    found = json.loads((tmp_path / "found.json").read_text())
    expected = Scorer.load(tmp_path / "model").predict_proba(table)[:, 1]
    assert ".connect." in found["session"]
    np.testing.assert_allclose(found["probabilities"], expected, rtol=0, atol=1e-9)
    assert found["metrics"]["log_loss"] == pytest.approx(log_loss(table["click"], expected))
    assert len(found["metrics"]["segments"]) == 3
    assert found["leaves"] == found["leafCol"]
    assert found["regression"] == [True] * 60
    assert ["not possible under Spark Connect" in message for message in found["refusals"]] == [True, True]
