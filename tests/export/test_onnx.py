import json
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.export import extras
from gbdtlr_spark.export.onnx_inputs import Signature
from gbdtlr_spark.export.probes import probe_rows
from gbdtlr_spark.serving.reader import RowReader
from gbdtlr_spark.values.columns import Column
from scripts.platforms.jars import SPARK_JARS, fetch_jar
from tests.clicks import fit, quick
from tests.conftest import ROOT
from tests.model.random_models import full_model, full_table, random_model, stored
from tests.system.commands import gbdtlr

onnx_files = pytest.importorskip("gbdtlr_spark.export.onnx_files", reason="needs the extra [onnx]")

FORMAT_1 = ROOT / "tests" / "fixtures" / "format_1" / "model"


def export(model, output, *more, code=0):
    return gbdtlr("export", "--model", model, "--format", "onnx", "--output", output, *more, code=code)


def assert_graph_matches(model, *tables, atol=1e-12):
    graph = onnx_files.graph_of(model)
    assert {node.domain for node in graph.graph.node} <= {"", "ai.onnx.ml"}
    session = onnx_files.open_graph(graph.SerializeToString())
    for rows in tables:
        [found] = session.run(None, Signature(model.converter).feeds(RowReader(model.converter).converted(rows)))
        np.testing.assert_allclose(found, Scorer(model).predict_proba(rows), rtol=0, atol=atol)


@pytest.mark.parametrize(("classes", "kept"), [(2, 1.0), (4, 1.0), (2, 0.02), (3, 0.0)])
def test_the_graph_covers_all_that_a_model_can_hold(classes, kept):
    model = full_model(0, classes, kept)
    assert_graph_matches(model, full_table(0), full_table(1, 1), probe_rows(model, 300))


@pytest.mark.parametrize("kind", ["number", "boolean", "timestamp", "vector", "category"])
def test_one_column_is_enough_whatever_its_name(kind):
    for name in ("probabilities", "t0"):
        model = random_model(0, columns=(Column(name, kind),))
        assert_graph_matches(model, probe_rows(model, 100))


def test_a_column_that_the_model_does_not_need_is_no_input():
    model = full_model(0)
    vars(model)["converter"] = replace(model.converter, unused={"word", "double", "day", "vector", "tags"})
    assert_graph_matches(model, full_table(0).drop_columns(list(model.converter.unused)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["adult", "amazon", "covertype", "flights"])
def test_the_graph_matches_on_real_data(spark, public_data, name):
    folder = public_data / "suite" / name
    frame = spark.read.parquet(str(folder / "train.parquet")).limit(4000)
    model = fit(frame, quick({"data.label": "label"})).model
    assert_graph_matches(model, pq.read_table(folder / "test.parquet")[:5000], probe_rows(model, 500))


def test_the_written_rows_have_the_graphs_inputs_and_answers(tmp_path):
    export(FORMAT_1, tmp_path / "out")
    session = onnx_files.open_graph((tmp_path / "out" / "model.onnx").read_bytes())
    inputs = json.loads((tmp_path / "out" / "inputs.json").read_text())["inputs"]
    lines = [json.loads(line) for line in (tmp_path / "out" / "test_rows.jsonl").read_text().splitlines()]
    feeds = {each["name"]: np.array([line["inputs"][each["name"]] for line in lines], each["type"]) for each in inputs}
    expected = [line["probabilities"] for line in lines]
    assert len(lines) == 100
    np.testing.assert_allclose(session.run(None, feeds)[0], expected, rtol=0, atol=1e-12)
    np.testing.assert_allclose(
        [Scorer.load(FORMAT_1).predict_proba(each["row"])[0] for each in lines[:5]], expected[:5]
    )


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    def off_by_a_little(model, graph_of=onnx_files.graph_of):
        return graph_of(replace(model, weights=replace(model.weights, coefficients=model.weights.coefficients * 1.001)))

    monkeypatch.setattr(onnx_files, "graph_of", off_by_a_little)
    assert "differs from Scorer" in export(FORMAT_1, tmp_path / "out", code=1)
    assert not (tmp_path / "out").exists()


def test_an_export_replaces_only_an_export_and_only_when_told_to(tmp_path):
    model, other = (shutil.copytree(FORMAT_1, tmp_path / name) for name in ("model", "other"))
    export(model, tmp_path / "out")
    assert "already exists" in export(model, tmp_path / "out", code=2)
    assert Scorer.load(model).version in export(model, tmp_path / "out", "--overwrite")
    assert "lies inside" in export(model, model / "onnx", code=2)
    assert "not an exported model" in export(model, other, "--overwrite", code=2)
    assert sorted(os.listdir(model)) == sorted(os.listdir(other)) == sorted(os.listdir(FORMAT_1))


@pytest.mark.parametrize(("format", "packages"), [("onnx", "onnx onnxruntime"), ("mlflow", "mlflow-skinny")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, format, packages):
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    message = gbdtlr("export", "--model", FORMAT_1, "--format", format, "--output", tmp_path / "out", code=2)
    assert f"[{format}], or run: pip install {packages}" in message


@pytest.mark.slow
def test_a_java_program_gets_the_same_from_raw_values(tmp_path):
    model = full_model(0, classes=3)
    export(stored(model, tmp_path / "model"), tmp_path / "out")
    words = [
        "\tRed ",
        "ＲＥＤ",
        "+007.50",
        "1.2345675",
        "-0.0",
        "2024-02-30",
        "2024-01-31 17:00+01:00",
        "ΟΔΟΣ",
        "İ",
        "🙂",
        "na",
        *(1e-05, 12345678.0, -0.0, 2.5, 7),
        "2024-01-31T17:00+0530",
        "2024-01-31T17:00:00.5-08",
    ]
    rows = probe_rows(model, 300)
    rows += [rows[1] | {"word": word, "normalized word": word, "tags": [word, "", None]} for word in words]
    jars = [fetch_jar("com.microsoft.onnxruntime", "onnxruntime", "1.29.0")]
    jars += [*SPARK_JARS.glob("gson-*.jar"), *SPARK_JARS.glob("lz4-java-*.jar")]
    command = [
        "java",
        "-cp",
        os.pathsep.join(map(str, jars)),
        ROOT / "examples" / "java" / "Score.java",
        tmp_path / "out",
    ]
    rows.append(rows[1] | {"instant": "2024-01-31T17:00:00+0530"})
    lines = "\n".join(map(json.dumps, rows)).replace("12345678.0", "1.2345678E7")  # as Java writes it
    printed = subprocess.run(command, input=lines, stdout=subprocess.PIPE, text=True, check=True).stdout
    found = [json.loads(line) for line in printed.splitlines()]
    np.testing.assert_allclose(found, Scorer(model).predict_proba(rows), rtol=0, atol=1e-12)
