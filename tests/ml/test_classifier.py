import json

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.ml.feature import SQLTransformer
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import functions as F
from scipy.special import expit

from gbdtlr_spark import GBDTLRClassifier, GBDTLRModel, UserError
from gbdtlr_spark.cli.main import main
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import model_id, model_writer
from gbdtlr_spark.storage.registry import Registry

QUICK = {"maxIter": 3, "maxDepth": 2, "tol": 1e-3, "settings": {"features.crosses": 0}}


@pytest.fixture(scope="module")
def frame(spark):
    random = np.random.default_rng(0)
    x, shop = random.normal(size=600), random.integers(0, 5, 600)
    label = np.where(random.random(600) < expit(2 * x + shop - 2), 1, -1)
    kind = np.array(["low", "mid", "top"])[np.digitize(x + random.normal(size=600) / 4, [-0.5, 0.5])]
    columns = [x.tolist(), [f"s{each}" for each in shop], label.tolist(), kind.tolist()]
    rows = spark.createDataFrame(list(zip(*columns, strict=True)), ["price.usd", "shop", "label", "kind"])
    return rows.coalesce(1).localCheckpoint()


@pytest.fixture(scope="module")
def pipeline(frame, session_state, assert_left_as_found):
    before = session_state()
    stages = [SQLTransformer(statement="SELECT * FROM __THIS__"), GBDTLRClassifier(excludeCols=["kind"], **QUICK)]
    fitted = Pipeline(stages=stages).fit(frame)
    fitted.stages[-1].evaluate(fitted.transform(frame))
    assert_left_as_found(before, session_state())
    return fitted


@pytest.fixture(scope="module")
def model(pipeline):
    return pipeline.stages[-1]


def test_sparks_evaluators_agree_with_evaluate(frame, model):
    scored, ours = model.transform(frame), model.evaluate(frame)
    rows = scored.collect()
    assert scored.columns == [*frame.columns, "rawPrediction", "probability", "prediction"]
    assert (model.classes, model.featureCols, ours["rows"]) == ([-1, 1], ["price.usd", "shop"], 600)
    assert BinaryClassificationEvaluator(numBins=0).evaluate(scored) == pytest.approx(ours["auc"], abs=1e-4)
    assert MulticlassClassificationEvaluator(metricName="accuracy").evaluate(scored) > 0.75
    assert -np.mean([np.log(row.probability[int(row.label > 0)]) for row in rows]) == pytest.approx(ours["log_loss"])
    np.testing.assert_allclose([expit(row.rawPrediction.toArray()) for row in rows], [row.probability for row in rows])


def test_params_reach_the_settings_whose_defaults_they_have(model):
    assert model.summary["settings"]["trees"] == {"count": 3, "depth": 2}
    assert model.summary["settings"]["features"] == {"crosses": 0}
    plain = GBDTLRClassifier(weightCol=None)
    assert (plain.getMaxIter(), plain.getTol()) == (Config().trees.count, Config().linear.tolerance)
    assert plain.setMaxDepth(np.int64(4)).getMaxDepth() == 4
    assert "trees.depth" in plain.explainParam("maxDepth")


def test_outputs_are_renamed_or_left_out_and_never_overwrite(frame, model):
    with pytest.raises(UserError, match="already has a column 'prediction'"):
        model.transform(frame.withColumn("prediction", F.lit(0)))
    other = model.copy().setParams(rawPredictionCol="", probabilityCol="p", threshold=0.9)
    rows = other.transform(frame.drop("label")).collect()
    assert rows[0].__fields__[-3:] == ["kind", "p", "prediction"]
    assert [row.prediction for row in rows] == [1.0 if row.p[1] > 0.9 else -1.0 for row in rows]


def test_three_classes_in_words_from_chosen_columns(frame):
    classifier = GBDTLRClassifier(labelCol="kind", inputCols=["price.usd"], predictedLabelCol="guess", **QUICK)
    model = classifier.setMaxIter(1).fit(frame)
    rows = model.transform(frame).collect()
    assert (model.classes, model.featureCols) == (["low", "mid", "top"], ["price.usd"])
    assert all(row.guess == model.classes[int(row.prediction)] for row in rows)
    assert all(row.prediction == row.probability.toArray().argmax() for row in rows)
    assert np.mean([row.guess == row.kind for row in rows]) > 0.8


def test_cross_validation_picks_the_better_penalty_and_saves(frame, tmp_path):
    classifier = GBDTLRClassifier(excludeCols=["kind"], **QUICK).setMaxIter(1)
    grid = ParamGridBuilder().addGrid(classifier.l1, [10.0, 0.0]).baseOn({classifier.rawPredictionCol: "raw"}).build()
    evaluator = BinaryClassificationEvaluator(rawPredictionCol="raw")
    search = CrossValidator(
        estimator=classifier, estimatorParamMaps=grid, evaluator=evaluator, numFolds=2, parallelism=2, seed=0
    )
    fitted = search.setCollectSubModels(True).fit(frame)
    fitted.write().option("persistSubModels", "false").save(str(tmp_path / "search"))

    loaded = CrossValidatorModel.load(str(tmp_path / "search"))

    assert fitted.avgMetrics[0] == 0.5 < 0.8 < fitted.avgMetrics[1]
    assert fitted.subModels[0][1].featureCols == ["price.usd", "shop"]
    assert (loaded.bestModel.getL1(), loaded.getEstimator().getSettings()) == (0.0, QUICK["settings"])


def test_a_saved_pipeline_scores_the_same(frame, pipeline, tmp_path):
    pipeline.write().overwrite().save(str(tmp_path))
    assert PipelineModel.load(str(tmp_path)).transform(frame).collect() == pipeline.transform(frame).collect()


def test_a_saved_model_opens_in_the_command_line_and_the_scorer(frame, model, tmp_path, capsys):
    from gbdtlr_spark import Scorer

    saved, table = str(tmp_path / "model"), str(tmp_path / "rows")
    model.save(saved)
    with pytest.raises(UserError, match="already exists"):
        model.save(saved)
    model.write().overwrite().save(saved)
    model_writer(LocalFolder(tmp_path / "model"), overwrite=True)
    frame.write.parquet(table)

    main(["evaluate", "--model", saved, "--input", table])

    rows = model.transform(frame).collect()
    assert json.loads(capsys.readouterr().out) == pytest.approx(model.evaluate(frame))
    served = Scorer.load(saved).predict_proba([row.asDict() for row in frame.collect()])
    np.testing.assert_allclose(served, [row.probability for row in rows], atol=1e-12)


def test_a_registry_loads_as_its_current_model(frame, model, tmp_path):
    model.save(str(tmp_path / "model"))
    Registry(LocalFolder(tmp_path / "registry")).admit(LocalFolder(tmp_path / "model"), {})

    loaded = GBDTLRModel.load(str(tmp_path / "registry"))

    assert (loaded.getMaxDepth(), loaded.getExcludeCols()) == (2, ["kind"])
    assert loaded.transform(frame).collect() == model.transform(frame).collect()
    loaded.save(str(tmp_path / "copy"))
    assert model_id(LocalFolder(tmp_path / "copy")) == model_id(LocalFolder(tmp_path / "model"))
    with pytest.raises(UserError, match="no model at"):
        GBDTLRModel.load(str(tmp_path / "nothing"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"maxDepth": 99}, "trees.depth is 99.*the Param maxDepth"),
        ({"maxdepth": 3}, "Did you mean 'maxDepth'"),
        ({"settings": {"trees.cuont": 3}}, "Did you mean 'trees.count'"),
        ({"labelCol": "clicked"}, "no column 'clicked', which labelCol names"),
        ({"inputCols": ["shops"]}, "no column 'shops', which inputCols names"),
    ],
)
def test_bad_params_are_refused(frame, params, message):
    with pytest.raises(UserError, match=message):
        GBDTLRClassifier(**params).fit(frame)


def test_a_fold_column_is_no_feature_and_a_leak_is_warned_of(frame, caplog):
    rows = frame.withColumns(
        {"my fold": F.pmod(F.xxhash64("shop", "`price.usd`"), F.lit(2)), "paid": F.col("label") * 7}
    )
    classifier = GBDTLRClassifier(excludeCols=["kind"], **QUICK).setMaxIter(1)
    search = CrossValidator(
        estimator=classifier,
        estimatorParamMaps=[{}],
        evaluator=BinaryClassificationEvaluator(),
        numFolds=2,
        foldCol="my fold",
    )
    fitted = search.setCollectSubModels(True).fit(rows)
    assert fitted.bestModel.featureCols == fitted.subModels[0][0].featureCols == ["paid", "price.usd", "shop"]
    assert "LIKELY LEAK: 'paid'" in caplog.text


def test_a_refresh_gives_a_new_model_with_the_same_params_and_learns_no_batch_twice(frame, model, tmp_path):
    rows = frame.withColumn("price.usd", F.col("`price.usd`") + 0.001).withColumn("label", F.lit(1))
    new = model.copy({model.probabilityCol: "chance"}).refresh(rows)
    before, after = (each.evaluate(frame)["calibration"] for each in (model, new))
    assert after > before + 0.05 and "chance" in new.transform(frame).columns
    assert new.refresh(rows) is new and new.refresh(rows.limit(0)) is new
    new.save(str(tmp_path / "new"))
    assert GBDTLRModel.load(str(tmp_path / "new")).summary["rows"] == 600


def test_a_pandas_frame_is_refused_with_the_cure(frame, model):
    for method in (GBDTLRClassifier().fit, model.transform, model.refresh):
        with pytest.raises(UserError, match=r"got a pandas DataFrame. Pass spark.createDataFrame"):
            method(frame.limit(3).toPandas())
