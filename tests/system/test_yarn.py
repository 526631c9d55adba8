"""`scripts/submit.sh` on YARN and HDFS, in both deploy modes, on a node whose Python has no package at all."""

import json
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark import Scorer
from scripts.platforms.processes import kill_executor
from tests.clicks import click_table
from tests.conftest import ROOT
from tests.storage.test_stored import STORED_0_2_0
from tests.system.commands import run, toml

pytestmark = pytest.mark.slow

ROWS = click_table(2000, seed=9)
SETTINGS = {"trees.count": 2, "trees.depth": 2, "linear.l2": 1e-5, "linear.tolerance": 1e-9, "sampling.rows": 2000}
SETTINGS |= {"features.crosses": 0, "data.label": "click", "input.path": "/clicks"}


@pytest.fixture(scope="module")
def folder(hadoop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("yarn")
    (folder / "clicks").mkdir()
    for part in range(2):
        pq.write_table(click_table(6000, seed=part), folder / "clicks" / f"{part}.parquet")
    ROWS.to_pandas().to_csv(folder / "new.csv", index=False)
    (folder / "train, v#2.toml").write_text(toml(SETTINGS))
    hadoop.run("hdfs", "dfs", "-put", folder / "clicks", folder / "new.csv", "/")
    return folder


@pytest.fixture(scope="module")
def submit(hadoop, bundle):
    environment = hadoop.environment | {"PYTHON": sys.executable, "BUNDLE": str(bundle)}
    assert subprocess.run([hadoop.node_python, "-I", "-c", "import numpy"], capture_output=True).returncode

    def submit(mode, *words, succeeds=True, **when):
        command = [ROOT / "scripts" / "submit.sh", "--master", "yarn", "--deploy-mode", mode, "--", *words]
        code, printed = run(command, environment, **when)
        assert (code == 0) == succeeds, printed
        return printed

    return submit


@pytest.fixture(scope="module")
def undisturbed(submit, folder):
    submit("cluster", "train", folder / "train, v#2.toml", "--output", "/calm")
    return "/calm"


def test_a_container_killed_in_mid_fit_gives_the_undisturbed_model(hadoop, submit, folder, undisturbed):
    train = ["train", folder / "train, v#2.toml", "--output", "hdfs:///shaken", "--set", "spark.jars.packages=a:b:1"]
    printed = submit("client", *train, at="pass 2:", then=lambda _: kill_executor(hadoop.process))
    assert "Lost executor" in printed and " INFO YarnScheduler" not in printed  # Spark's warnings, and no more
    assert "ignores 'spark.jars.packages'" in printed
    hadoop.run("hdfs", "dfs", "-get", "/shaken", undisturbed, folder)
    found, expected = (Scorer.load(folder / name).predict_proba(ROWS) for name in ("shaken", "calm"))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def test_refresh_and_score_replace_older_results(hadoop, submit, undisturbed, tmp_path):
    hadoop.run("hdfs", "dfs", "-put", STORED_0_2_0 / "scores", "/scores")
    hadoop.run("hdfs", "dfs", "-cp", undisturbed, "/fresh")
    submit("cluster", "refresh", "--model", undisturbed, "--input", "/new.csv", "--output", "/fresh", "--overwrite")
    submit("client", "score", "--model", "/fresh", "--input", "/new.csv", "--output", "/scores", "--overwrite")
    hadoop.run("hdfs", "dfs", "-get", "/fresh", "/scores", tmp_path)
    assert json.loads((tmp_path / "fresh" / "run.json").read_text())["rows"] == len(ROWS)
    expected = Scorer.load(tmp_path / "fresh").predict_proba(ROWS)[:, 1]
    np.testing.assert_allclose(pq.read_table(tmp_path / "scores")["probability"], expected, rtol=0, atol=1e-9)


def test_a_failure_in_cluster_mode_ends_with_its_cause(submit):
    printed = submit("cluster", "evaluate", "--model", "/absent", "--input", "/clicks", succeeds=False)
    assert printed.splitlines()[-1].startswith("Error: There is no model at 'hdfs://"), printed
