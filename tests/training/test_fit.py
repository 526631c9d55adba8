"""Whole fits on real Spark."""

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql import functions as F
from sklearn.metrics import log_loss, roc_auc_score

from gbdtlr_spark import Scorer
from gbdtlr_spark.errors import UserError
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import load_model, write_model
from tests.clicks import click_table, evaluate, fit, fit_in_memory, frame_of, quick, refresh, score

TRAIN, TEST = click_table(6000), click_table(4000, seed=1)


def probabilities(model, table):
    return Scorer(model).predict_proba(table)[:, 1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture(scope="module")
def frame(spark, folder):
    return frame_of(spark, TRAIN, folder)


@pytest.fixture(scope="module")
def fitted(frame):
    return fit(frame, quick())


def test_a_fit_converges_and_records_what_each_part_earns(fitted):
    run = fitted.record.as_json()
    assert (run["rows"], run["validation"], run["solver"]["stop_reason"], run["leaks"]) == (
        6000,
        "position",
        "converged",
        [],
    )
    assert {each["name"]: each["kind"] for each in run["columns"]} == {
        "ad_id": "category", "age": "number", "bid": "number", "site": "category",
    }  # fmt: skip
    assert run["parts"]["hybrid"]["log_loss"] < run["parts"]["trees"]["log_loss"] < run["parts"]["constant"]["log_loss"]
    assert run["metrics"]["log_loss"] == pytest.approx(run["parts"]["hybrid"]["log_loss"])


def test_evaluation_is_scikit_learns_overall_and_by_segment(spark, folder, fitted):
    found = evaluate(frame_of(spark, TEST, folder).repartition(3), fitted.model, quick(), by="SITE")
    y, p, site = TEST["click"].to_numpy(), probabilities(fitted.model, TEST), TEST["site"].to_numpy()
    assert (found["rows"], found["log_loss"]) == (4000, pytest.approx(log_loss(y, p)))
    assert found["auc"] == pytest.approx(roc_auc_score(y, p), abs=1e-5)
    assert found["normalized_entropy"] == pytest.approx(log_loss(y, p) / log_loss(y, np.full(len(y), y.mean())))
    expected = {value: pytest.approx(log_loss(y[site == value], p[site == value])) for value in "abc"}
    assert {segment["value"]: segment["log_loss"] for segment in found["segments"]} == expected


def test_one_seed_gives_one_model_on_any_partitions_and_column_order(spark, fitted):
    again = fit(spark.createDataFrame(TRAIN.select(TRAIN.column_names[::-1]).to_pandas()), quick())
    np.testing.assert_allclose(probabilities(again.model, TEST), probabilities(fitted.model, TEST), atol=1e-8)


def test_the_default_trees_stop_by_themselves(frame):
    record = fit(frame, Config().updated({"data.label": "click"})).record
    assert record.trees.count % 25 == 0 and record.trees.count < 200
    assert record.metrics["log_loss"] < 0.85 * record.parts["constant"]["log_loss"]


def test_a_fit_leaves_the_callers_session_as_it_was(spark, frame):
    def state():
        cached = set(spark.sparkContext._jsc.getPersistentRDDs())
        return spark.sql("SET").collect(), cached, spark.sparkContext.getCheckpointDir(), own.storageLevel.useMemory

    own = frame.where("bid > 0.5").cache()
    own.count()
    before = state()
    fit(own, quick())
    after = state()
    own.unpersist()
    assert after == before


def test_three_classes_train_score_and_reload(spark, frame, folder):
    kinds = frame.withColumn(
        "click", F.expr("CASE WHEN age > 60 THEN 'buy' WHEN click = 1 THEN 'Look' ELSE 'skip' END")
    )
    fitted = fit(kinds, quick())
    write_model(LocalFolder(folder / "three"), fitted.files())
    model = load_model(LocalFolder(folder / "three"))
    assert (model.labels.classes, len(model.layout.forest)) == (("Look", "buy", "skip"), 9)
    scored = score(kinds, model).collect()
    y, p = [row.click for row in scored], np.array([row.probability for row in scored])
    found = evaluate(kinds, model, quick())
    assert found["log_loss"] == pytest.approx(log_loss(y, p))
    assert found["accuracy"] == pytest.approx(np.mean([row.prediction == row.click for row in scored]))
    assert found["accuracy"] > 0.7
    refreshed = refresh(kinds.where("click != 'buy'").limit(60), model, quick({"refresh.skip_learned": False})).model
    assert Scorer(refreshed).predict_proba(TRAIN)[:, 1].mean() == pytest.approx(p[:, 1].mean(), rel=0.2)


def test_xgboost_grows_the_same_kind_of_forest(fitted):
    run = fit_in_memory(TRAIN, quick()).record.as_json()
    assert (run["trees"]["backend"], run["trees"]["count"]) == ("xgboost", 3)
    assert run["metrics"]["log_loss"] == pytest.approx(fitted.record.as_json()["metrics"]["log_loss"], rel=0.02)


def test_a_refresh_learns_new_ids_and_keeps_the_trees_and_the_absent_ids(spark, folder, fitted):
    old, before = fitted.model, probabilities(fitted.model, TEST)
    new = refresh(frame_of(spark, click_table(4000, 4, ads=range(30, 70)), folder), old, quick())
    later = click_table(4000, 5, ads=range(40, 70))
    losses = [log_loss(later["click"], probabilities(model, later)) for model in (old, new.model)]
    assert losses[1] < 0.93 * losses[0]
    assert log_loss(TEST["click"], probabilities(new.model, TEST)) < 1.02 * log_loss(TEST["click"], before)
    assert new.model.layout is old.layout
    assert (probabilities(old, TEST) == before).all()


def test_a_leaf_that_no_new_row_reaches_keeps_its_weight(frame, fitted):
    new = refresh(frame.where("age < 25 AND bid < 0.5"), fitted.model, quick({"refresh.skip_learned": False})).model
    leaves = slice(new.layout.first_leaf, None)
    unchanged = new.dense_weights[leaves] == fitted.model.dense_weights[leaves]
    assert 0 < unchanged.sum() < unchanged.size


def test_scoring_keeps_every_row_and_never_overwrites_a_column(spark, folder, fitted):
    odd = {"AD ID": ["3", None, "", "never seen"], "age": [1.0, None, np.nan, np.inf], "bid": ["1.5", None, "", "2"]}
    table = pa.table(odd | {"site": pa.nulls(4, pa.string()), "probability": list("wxyz"), "_gbdtlr_0": [1, 2, 3, 4]})
    frame = frame_of(spark, table, folder)
    with pytest.raises(UserError, match=r"already has a column 'probability'.*--prefix"):
        score(frame, fitted.model)
    scored = score(frame, fitted.model, prefix="new_")
    assert scored.columns == [*table.column_names, "new_probability", "new_prediction"]
    rows = scored.collect()
    assert [(row.probability, row["_gbdtlr_0"]) for row in rows] == list(zip("wxyz", range(1, 5), strict=True))
    np.testing.assert_allclose([row.new_probability for row in rows], probabilities(fitted.model, table), atol=1e-12)
    with pytest.raises(UserError, match="no column 'age', which the model was trained on"):
        score(frame.drop("age"), fitted.model, prefix="new_")


def test_a_word_in_a_number_column_is_named(frame, fitted):
    with pytest.raises(UserError, match="Column 'bid' must hold numbers, but holds '1d'"):
        evaluate(frame.withColumn("bid", F.lit("1d")), fitted.model, quick())
