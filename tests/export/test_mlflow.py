import doctest
import json
import os
import sys
from http.client import HTTPConnection
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.export import tracking
from gbdtlr_spark.export.probes import probe_rows
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.tuning.roles import choose_converter
from gbdtlr_spark.values.columns import Column
from scripts.platforms.processes import free_port, is_listening, server, wait_for
from tests.clicks import click_table, frame_of, score
from tests.conftest import ROOT
from tests.model.random_models import full_model, random_model, stored
from tests.readers.test_files import session_setting
from tests.system.commands import gbdtlr

REGISTRY = ROOT / "tests" / "fixtures" / "stored_0_1_0" / "registry"
FRAME = pd.DataFrame({"city": ["OSLO", None], "user_id": [4, 5], "price": [12, 3], "other": 0}, index=[7, 9])


@pytest.fixture(scope="module")
def mlflow(offline):
    return pytest.importorskip("mlflow", reason="needs the extra [mlflow]")


def export(model, output, *more):
    gbdtlr("export", "--model", model, "--format", "mlflow", "--output", output, *more)
    return output


def test_the_pyfunc_model_takes_a_raw_frame_and_needs_no_spark(mlflow, tmp_path):
    export(REGISTRY, tmp_path / "out")
    loaded, scorer = mlflow.pyfunc.load_model(export(REGISTRY, tmp_path / "out", "--overwrite")), Scorer.load(REGISTRY)
    expected = {"probability": scorer.predict_proba(FRAME)[:, 1], "prediction": scorer.predict(FRAME)}
    pd.testing.assert_frame_equal(loaded.predict(FRAME), pd.DataFrame(expected, FRAME.index))
    assert loaded.metadata.get_input_schema().input_names() == scorer.columns
    required = {line.partition("==")[0] for line in (tmp_path / "out" / "requirements.txt").read_text().split()}
    assert required == {"mlflow-skinny", "numpy", "scipy", "pyarrow", "numba", "pandas"}
    assert not list((tmp_path / "out").rglob("*.pkl"))


def loaded_pyfunc(mlflow, model, folder):
    return mlflow.pyfunc.load_model(export(stored(model, folder / "model"), folder / "out"))


def test_a_struct_comes_whole_or_by_its_fields_and_a_csv_keeps_its_zeros(mlflow, tmp_path):
    from mlflow.pyfunc.scoring_server import parse_csv_input

    model = random_model(0, columns=(Column("user.age", "number"), Column("code", "category", normalization=("case",))))
    loaded, row = loaded_pyfunc(mlflow, model, tmp_path), {"user": {"age": 18}, "code": "01"}
    from_csv = parse_csv_input(StringIO("user.age,code\n18,01\n"), loaded.metadata.get_input_schema())
    for frame in (pd.DataFrame([row]), from_csv):
        assert loaded.predict(frame)["probability"].tolist() == [Scorer(model).predict_proba(row)[0, 1]]


@pytest.mark.slow
def test_its_spark_udf_matches_score_in_another_time_zone(mlflow, spark, tmp_path):
    times = pd.date_range("2024-03-09", periods=60, freq="h")  # New York's clocks go forward meanwhile
    rows = pa.table({"instant": times.tz_localize("UTC").as_unit("us"), "wall": times.as_unit("us")})
    model = random_model(
        0, columns=choose_converter(dict(zip(rows.column_names, rows.columns, strict=True)), {}, Config()).columns
    )
    export(stored(model, tmp_path / "model"), tmp_path / "out")
    frame = frame_of(spark, rows, tmp_path)
    with session_setting(spark, "spark.sql.session.timeZone", "America/New_York"):
        udf = mlflow.pyfunc.spark_udf(spark, str(tmp_path / "out"))
        found = [row[0].probability for row in frame.select(udf()).collect()]
        np.testing.assert_allclose(found, [row.probability for row in score(frame, model).collect()], atol=1e-12)


@pytest.mark.slow
def test_mlflow_serves_it_over_http(mlflow, tmp_path):
    model, port, programs = full_model(0, classes=3), free_port(), Path(sys.executable).parent
    folder, rows = export(stored(model, tmp_path / "model"), tmp_path / "out"), probe_rows(model, 40)
    with (folder / "code" / "gbdtlr_spark" / "__init__.py").open("a") as file:
        file.write("print('The bundled code is in use.', flush=True)\n")
    (blocked := tmp_path / "blocked").mkdir()
    (blocked / "pyspark.py").write_text("raise ModuleNotFoundError('pyspark')")
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(blocked)}
    options = ["--env-manager", "local", "--host", "127.0.0.1", "--port", port]

    def post(records):
        connection = HTTPConnection("127.0.0.1", port)
        body = json.dumps({"dataframe_records": records})
        connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
        with connection.getresponse() as response:
            return response.status, response.read().decode()

    with server(
        [programs / "mlflow", "models", "serve", "-m", folder, *options], log := tmp_path / "log", environment
    ) as process:
        wait_for(lambda: is_listening(port), log, process)
        for some in (rows, rows[:1]):
            status, text = post(some)
            assert status == 200, text
            found = pd.DataFrame(json.loads(text)["predictions"])
            np.testing.assert_allclose(found["probability"].tolist(), Scorer(model).predict_proba(some), atol=1e-12)
            assert found["prediction"].tolist() == Scorer(model).predict(some).tolist()
        status, text = post([rows[1] | {"double": "cheap"}])
        assert status == 400 and "Column 'double' must hold numbers" in text
    assert "The bundled code is in use." in log.read_text()


def test_one_call_logs_to_a_new_run_or_to_the_active_one(mlflow):
    [example] = doctest.DocTestFinder().find(tracking.log_to_mlflow, globs=vars(tracking) | {"model_path": REGISTRY})
    assert doctest.DocTestRunner().run(example) == (0, 1)
    with mlflow.start_run(experiment_id=tracking.experiment_id("mine")) as run:
        assert tracking.log_to_mlflow(REGISTRY) == run.info.run_id == mlflow.active_run().info.run_id
    assert mlflow.get_run(run.info.run_id).data.tags["gbdtlr.version"] == Scorer.load(REGISTRY).version


def test_training_logs_its_parameters_metrics_report_and_model(mlflow, spark, tmp_path):
    pq.write_table(rows := click_table(600), tmp_path / "rows.parquet")
    settings = ["--label", "click", "--set", "trees.count=2", "--mlflow", "trained"]
    printed = gbdtlr("train", "--input", tmp_path / "rows.parquet", "--output", tmp_path / "model", *settings)
    run = mlflow.get_run(printed.split()[-1])
    assert mlflow.get_experiment(run.info.experiment_id).name == "trained"
    assert (run.data.params["trees.count"], run.data.params["data.label"]) == ("2", "click")
    assert run.data.metrics["auc"] == json.loads((tmp_path / "model" / "run.json").read_text())["metrics"]["auc"]
    report = mlflow.artifacts.load_text(f"{run.info.artifact_uri}/report.html")
    assert report == (tmp_path / "model" / "report.html").read_text()
    found = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/model").predict(rows.to_pandas())
    np.testing.assert_allclose(found["probability"], Scorer.load(tmp_path / "model").predict_proba(rows)[:, 1])
