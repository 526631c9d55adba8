"""Real spark-submit jobs on a real master with two workers, undisturbed and with the driver killed."""

import json
import os
import signal
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from gbdtlr_spark import Scorer
from gbdtlr_spark.settings.config import load_config
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.registry import Registry
from gbdtlr_spark.workflows.daily import update
from gbdtlr_spark.workflows.train import train
from scripts.platforms.processes import QUICK_JVM
from scripts.standalone import ENVIRONMENT, ROOT, standalone
from tests.clicks import click_table, quick
from tests.system.commands import flags, run, toml
from tests.workflows.daily.click_log import QUICK, clicks, day, write_day

pytestmark = pytest.mark.slow

SETTINGS = {"trees.count": 3, "trees.depth": 3, "linear.l2": 1e-5, "linear.tolerance": 1e-9, "sampling.rows": 2000}
STAGES = ["guards", "scan", "sample", "crosses", "trees", "encode", "tune", "validate", "linear", "report"]
STAGES += ["gate", "promote"]
CONF = {"spark.ui.enabled": "false", "spark.driver.extraJavaOptions": QUICK_JVM, "spark.sql.shuffle.partitions": 2}
CONF |= {"spark.executor.extraJavaOptions": QUICK_JVM, "spark.scheduler.minRegisteredResourcesRatio": 1}
CONF |= {"spark.cores.max": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "rows").mkdir()
    for part in range(4):
        pq.write_table(click_table(10_000, seed=part), folder / "rows" / f"{part}.parquet")
    return folder


@pytest.fixture(scope="module")
def cluster(folder):
    with standalone(folder) as started:
        yield started


def training(cluster, folder, name, **conf):
    words = ["--input", folder / "rows", "--label", "click", "--output", folder / name, "--set", "spark.master=local"]
    return cluster.submit("train", *words, *flags(SETTINGS), **CONF, **conf)


def events(folder):
    [log] = folder.iterdir()
    return [json.loads(line) for line in log.read_text().splitlines()]


def logged_to(folder):
    folder.mkdir()
    settings = {"enabled": "true", "dir": folder, "compress": "false", "rolling.enabled": "false"}
    return {f"spark.eventLog.{key}": value for key, value in settings.items()}


@pytest.fixture(scope="module")
def undisturbed(cluster, folder):
    subprocess.run(
        [ROOT / "scripts" / "build_cluster_bundle.sh", folder], env=os.environ | {"PYTHON": sys.executable}, check=True
    )
    shipped = {"spark.submit.pyFiles": folder / "gbdtlr_spark.zip"}
    code, printed = run(training(cluster, folder, "calm", **shipped, **logged_to(folder / "calm-events")), ENVIRONMENT)
    assert code == 0, printed
    return folder / "calm"


def test_two_workers_get_the_local_runs_metrics(spark, folder, undisturbed):
    local = train(spark, quick(SETTINGS), str(folder / "rows"), str(folder / "local"))
    assert json.loads((undisturbed / "run.json").read_text())["metrics"] == pytest.approx(local.metrics, abs=1e-6)
    tasks = [each["Task Info"] for each in events(folder / "calm-events") if each["Event"] == "SparkListenerTaskEnd"]
    assert {task["Executor ID"] for task in tasks} == {"0", "1"}  # so spark-submit's master beat the config's


def test_a_driver_killed_in_each_stage_leaves_a_whole_model_and_the_rerun_finishes(spark, cluster, tmp_path):
    """Each kill costs a submit, so by default only the stages that leave something different behind are tried."""
    for number in range(4):
        write_day(tmp_path / "clicks", number)
    settings = QUICK | {"input.path": f"{tmp_path}/clicks", "window.column": "day", "data.label": "clicked"}
    settings |= {"pipeline.registry": f"{tmp_path}/registry", "pipeline.retrain_days": 1, "window.days": 2}
    config = tmp_path / "daily.toml"
    config.write_text(toml(settings))
    first = update(spark, load_config(config), day(2))["current"]
    registry, row = Registry(LocalFolder(tmp_path / "registry")), {name: each[0] for name, each in clicks(0).items()}
    served = Scorer.load(tmp_path / "registry").predict_proba(row)

    command = cluster.submit("daily", "update", config, "--date", day(3), **CONF)
    for stage in STAGES if os.environ.get("GBDTLR_KILL_EVERY_STAGE") else ["trees", "encode", "linear", "promote"]:
        code, printed = run(
            command, ENVIRONMENT, at=f"] {stage}:", then=lambda process: os.killpg(process.pid, signal.SIGKILL)
        )
        assert code == -signal.SIGKILL
        if stage in ("trees", "linear"):
            assert ("reusing the trees" in printed) == (stage == "linear")
        probabilities = Scorer.load(tmp_path / "registry").predict_proba(row)
        if stage != "promote" or registry.current().name == first:
            assert (registry.current().name, probabilities.tolist()) == (first, served.tolist())
        else:  # the kill came too late to stop it
            assert registry.current().last_day == day(3)
        if stage == "promote":
            promoting = registry.current().name
            approval = tmp_path / "registry" / "runs" / str(day(3)) / "approved.json"
            approved = json.loads(approval.read_text())["model"] if promoting == first else promoting[-10:]

    code, printed = run(command, ENVIRONMENT)
    assert code == 0, printed
    assert "trees:" not in printed and registry.current().name.endswith(
        approved[:10]
    )  # the approved model, not a new one
    assert [(each.status, each.last_day) for each in registry.versions()] == [("previous", day(2)), ("current", day(3))]
