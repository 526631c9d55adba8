"""The commands, as a user types them. They run in this process, on the tests' session."""

import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality

from gbdtlr_spark.cli.main import COMMANDS
from tests.clicks import click_table

QUICK = ["--label", "click", "--set", "trees.count=3"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_train_evaluate_score_and_refresh(spark, gbdtlr, tmp_path):
    rows, model, scores = tmp_path / "rows.parquet", tmp_path / "model", tmp_path / "scores"
    pq.write_table(click_table(2000), rows)
    printed = gbdtlr("train", "--input", rows, "--output", model, *QUICK)
    assert f"Model: {model}" in printed.out
    assert "pass 1" in printed.err
    trained = contents(model)
    assert set(trained) == {"manifest.json", "model.json", "arrays.npz", "run.json", "report.html"}
    assert {"stages", "passes", "metrics", "settings"} <= set(json.loads(trained["run.json"]))

    using = ["--model", model, "--input", rows]
    metrics = json.loads(gbdtlr("evaluate", *using).out)
    assert list(metrics) == ["rows", "log_loss", "normalized_entropy", "auc", "pr_auc", "ks", "gini", "calibration"]
    assert "2,000 rows" in gbdtlr("score", *using, "--output", scores).out
    assert "--overwrite" in gbdtlr("score", *using, "--output", scores, code=2).err
    (scores / ".keep").touch()
    gbdtlr("score", *using, "--output", scores, "--overwrite")
    assert (scores / ".keep").exists()
    (scores / "_delta_log").mkdir()
    assert "'_delta_log'" in gbdtlr("score", *using, "--output", scores, "--overwrite", code=2).err
    (scores / "_delta_log").rmdir()
    kept = spark.read.parquet(str(scores)).drop("probability", "prediction")
    assert_df_equality(kept.sort("bid"), spark.read.parquet(str(rows)).sort("bid"))

    assert "already learned" in gbdtlr("refresh", *using, "--output", tmp_path / "newer", code=2).err
    pq.write_table(click_table(500, seed=1), new_rows := tmp_path / "new.parquet")
    gbdtlr("refresh", "--model", model, "--input", new_rows, "--output", tmp_path / "newer")
    assert json.loads((tmp_path / "newer" / "run.json").read_text())["parent"]
    assert "--overwrite" in gbdtlr("train", "--input", rows, "--output", model, *QUICK, code=2).err
    for command, output in [("refresh", model), ("score", model), ("score", rows), ("score", tmp_path)]:
        gbdtlr(command, *using, "--output", output, "--overwrite", code=2)
    assert contents(model) == trained
    assert pq.read_table(rows) == click_table(2000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--input", "x"], "needs --label and --output"),
        (["train", "--set", "tree.count=5"], "Did you mean 'trees.count'"),
        (["train", "absent.toml"], "Cannot read the config"),
        (["evaluate", "--model", "absent", "--input", "x"], "no model"),
    ],
)
def test_a_users_mistake_is_one_message_and_exit_code_2(gbdtlr, arguments, message):
    printed = gbdtlr(*arguments, code=2)
    assert message in printed.err
    assert "Traceback" not in printed.err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(gbdtlr, command):
    assert f"gbdtlr {command}" in gbdtlr(command, "--help").out


def test_a_machine_without_java_is_told_what_to_install(tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "JAVA_HOME"} | {"PATH": str(tmp_path)}
    command = [sys.executable, "-c", "from gbdtlr_spark.cli.main import main; main()", "train", "--input", "x"]
    done = subprocess.run([*command, "--output", "y", *QUICK], env=environment, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: Spark needs Java")
