"""What users stored with a release opens in every later one, with the same predictions."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F
from sklearn.metrics import log_loss

from gbdtlr_spark import GBDTLRModel, Scorer
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import model_id
from gbdtlr_spark.storage.registry import Registry
from gbdtlr_spark.workflows.refresh import refresh
from gbdtlr_spark.workflows.score import score
from tests.conftest import ROOT

STORED, STORED_0_2_0 = (ROOT / "tests" / "fixtures" / f"stored_{name}" for name in ("0_1_0", "0_2_0"))
EXPECTED = json.loads((STORED / "expected.json").read_text())
ROWS = EXPECTED["rows"]


@dataclass(frozen=True)
class Release:
    folder: Path
    rows: list
    registry: dict  # by version, the rows' probabilities
    pipeline_model: dict  # by output column, the rows' vectors
    schema: str = "city string, user_id long, price double, label long, size long"


@pytest.fixture(scope="module", params=[STORED, STORED_0_2_0], ids=lambda folder: folder.name)
def release(request):
    return Release(request.param, **json.loads((request.param / "expected.json").read_text()))


@pytest.fixture(scope="module")
def frame(spark, release):
    rows = spark.createDataFrame(release.rows, release.schema).coalesce(1)
    return rows.withColumn("x", array_to_vector(F.array("price", "user_id")))


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)


def test_every_version_of_the_registry_keeps_its_id_and_scores_as_it_did(release):
    registry = Registry(LocalFolder(release.folder / "registry"))
    trained, refreshed = registry.versions()
    assert [trained.name, refreshed.name] == list(release.registry)
    assert (refreshed.status, refreshed.parent) == ("current", trained.name)
    for version, expected in release.registry.items():
        assert version.endswith(model_id(registry.model_folder(version))[:10])
        scorer = Scorer.load(release.folder / "registry" / "versions" / version)
        assert_same(scorer.predict_proba(release.rows * 9)[:40, 1], expected)
        assert_same([scorer.predict_proba(row)[0, 1] for row in release.rows], expected)


def test_the_current_version_scores_as_it_did_and_refreshes_with_its_stored_settings(spark, release, frame, tmp_path):
    *_, current = release.registry.values()
    registry, rows = str(release.folder / "registry"), str(tmp_path / "rows")
    assert_same([row.probability[1] for row in GBDTLRModel.load(registry).transform(frame).collect()], current)
    frame.drop("x").write.parquet(rows)
    score(spark, registry, rows, str(tmp_path / "scores"))
    assert_same(pq.read_table(tmp_path / "scores")["probability"], current)
    refresh(spark, registry, rows, str(tmp_path / "refreshed"))
    after = Scorer.load(tmp_path / "refreshed").predict_proba(release.rows)[:, 1]
    labels = [row["label"] for row in release.rows]
    assert log_loss(labels, after) < log_loss(labels, current)


def test_the_fitted_pipeline_scores_as_it_did_also_when_saved_again(release, frame, tmp_path):
    path = str(shutil.copytree(release.folder / "pipeline_model", tmp_path / "pipeline"))
    PipelineModel.load(path).write().overwrite().save(path)
    for each in (str(release.folder / "pipeline_model"), path):
        scored = PipelineModel.load(each).transform(frame).collect()
        for name, expected in release.pipeline_model.items():
            assert_same([row[name].toArray() for row in scored], expected)


def test_the_unfitted_pipeline_keeps_its_params_and_its_warm_start(release, frame):
    _, three_classes, encoder, linear, softmax = Pipeline.load(str(release.folder / "pipeline")).getStages()
    assert (three_classes.getSettings()["trees.count"], three_classes.getLabelCol()) == (3, "size")
    assert three_classes.fit(frame).numClasses == 3
    assert (encoder.leafCounts, softmax.getFamily()) == ([4, 4], "multinomial")
    with pytest.raises(ValueError, match="initialModel has 8 features"):
        linear.setFeaturesCol("x").fit(frame)


@pytest.mark.parametrize("pattern", ["registry/versions/*", "pipeline_model/stages/0_*"])
def test_the_models_of_0_2_0_have_lists_statistics_a_monotone_and_a_training_only_column(pattern):
    row = json.loads((STORED_0_2_0 / "expected.json").read_text())["rows"][0]
    scorer = Scorer.load(max(STORED_0_2_0.glob(pattern)))
    assert len(scorer.model.layout.encoder.statistics) > 0
    assert {"tags", "words"} <= set(scorer.columns) and "position" not in scorer.columns
    rising = scorer.predict_proba([row | {"price": price} for price in range(100)])[:, 1]
    assert (np.diff(rising) >= -1e-12).all() and rising[-1] > rising[0]
