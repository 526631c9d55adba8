"""The package as pip installs it, run far from the checkout; and the same model on two versions of Spark."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark import Scorer
from tests.clicks import click_table
from tests.conftest import ROOT

pytestmark = pytest.mark.slow

ROWS = click_table(2000)
TRAIN = ["train", "--input", "rows.parquet", "--label", "click", "--set", "trees.count=2", "--output"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


@pytest.fixture
def run(tmp_path):
    pq.write_table(ROWS, tmp_path / "rows.parquet")
    plain = {key: value for key, value in os.environ.items() if key not in ("PYSPARK_PYTHON", "SPARK_HOME")}

    def run(*command, **environment):
        done = subprocess.run(command, cwd=tmp_path, env=plain | environment, stdout=subprocess.PIPE, check=True)
        return done.stdout.decode()

    return run


def check_scores(run, program, model, tmp_path, **environment):
    run(program, "score", "--model", model, "--input", "rows.parquet", "--output", f"{model}-scores", **environment)
    scores = pq.read_table(tmp_path / f"{model}-scores")["probability"]
    np.testing.assert_allclose(scores, Scorer.load(tmp_path / model).predict_proba(ROWS)[:, 1], rtol=0, atol=1e-9)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_and_scores(run, tmp_path, source):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    package, site = f"git+{ROOT.as_uri()}", tmp_path / "site"
    if source == "wheel":
        run(*PIP, "wheel", "--no-deps", "--wheel-dir", "wheels", package)
        [package] = (tmp_path / "wheels").iterdir()
    run(*PIP, "install", "--no-deps", "--target", site, package)
    found = run(sys.executable, "-c", "import gbdtlr_spark; print(gbdtlr_spark.__file__)", PYTHONPATH=str(site))
    assert found.startswith(str(site))
    run(site / "bin" / "gbdtlr", *TRAIN, "model", PYTHONPATH=str(site))
    check_scores(run, site / "bin" / "gbdtlr", "model", tmp_path, PYTHONPATH=str(site))


def test_a_model_from_either_spark_scores_the_same_on_the_other(run, tmp_path):
    if "GBDTLR_OTHER_VENV" not in os.environ:
        pytest.skip("needs GBDTLR_OTHER_VENV, an environment with another major version of pyspark")
    folders = [Path(sys.executable).parent, Path(os.environ["GBDTLR_OTHER_VENV"], "bin").absolute()]
    versions = {run(each / "python", "-c", "import pyspark; print(pyspark.__version__[0])") for each in folders}
    assert versions == {"3\n", "4\n"}
    for name, (trainer, scorer) in {"ours": folders, "theirs": folders[::-1]}.items():
        run(trainer / "gbdtlr", *TRAIN, name)
        check_scores(run, scorer / "gbdtlr", name, tmp_path)
