"""A cluster as platforms set it up: dynamic allocation, Spark's default memory, large files, and executors that die."""

import os
import signal
from collections import defaultdict

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_spark import Scorer
from scripts.platforms.processes import QUICK_JVM
from scripts.standalone import ENVIRONMENT, standalone
from tests.clicks import click_table
from tests.system.commands import flags, run
from tests.system.test_cluster import events, logged_to

pytestmark = pytest.mark.slow

WORKERS, ROWS, FILE_BYTES = 3, 400_000, 240_000_000
SETTINGS = {"trees.count": 3, "linear.tolerance": 1e-10, "sampling.rows": 20_000, "data.exclude": "padding"}
CONF = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.enabled": "true",
    "spark.dynamicAllocation.initialExecutors": 0,
    "spark.driver.extraJavaOptions": QUICK_JVM,
    "spark.executor.extraJavaOptions": QUICK_JVM,
    "spark.ui.enabled": "false",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elastic")
    (folder / "rows").mkdir()
    width = FILE_BYTES // ROWS
    for part in range(2):
        noise = pa.py_buffer(np.random.default_rng(part).bytes(ROWS * width))
        padding = pa.Array.from_buffers(pa.binary(width), ROWS, [None, noise])
        table = click_table(ROWS, seed=part).append_column("padding", padding)
        pq.write_table(table, folder / "rows" / f"{part}.parquet", row_group_size=ROWS // 4, compression="none")
    return folder


@pytest.fixture(scope="module")
def cluster(folder):
    with standalone(folder, workers=WORKERS) as started:
        yield started


def trained(cluster, folder, name, **meanwhile):
    words = ["--input", folder / "rows", "--label", "click", "--output", folder / name, *flags(SETTINGS)]
    command = cluster.submit("train", *words, **CONF, **logged_to(folder / f"{name}-events"))
    code, printed = run(command, ENVIRONMENT, **meanwhile)
    assert code == 0, printed
    return Scorer.load(folder / name).predict_proba(click_table(1000, seed=9)), events(folder / f"{name}-events")


@pytest.fixture(scope="module")
def undisturbed(cluster, folder):
    return trained(cluster, folder, "calm")


def test_large_files_train_and_a_pass_uses_every_core(undisturbed):
    _, log = undisturbed
    reducing = {
        each["Stage Info"]["Stage ID"]
        for each in log
        if each["Event"] == "SparkListenerStageCompleted" and "partitions.py" in each["Stage Info"]["Stage Name"]
    }
    executors = defaultdict(set)
    for each in log:
        if each["Event"] == "SparkListenerTaskEnd" and each["Stage ID"] in reducing:
            executors[each["Stage ID"]].add(each["Task Info"]["Executor ID"])
    assert [len(executors[stage]) for stage in sorted(reducing)[-3:]] == [WORKERS] * 3


def test_a_killed_executor_gives_the_same_model(cluster, folder, undisturbed):
    def kill_an_executor(driver):
        [executor] = psutil.Process(cluster.workers[0].pid).children()
        os.kill(executor.pid, signal.SIGKILL)

    probabilities, log = trained(cluster, folder, "killed", at="] linear:", then=kill_an_executor)
    assert "SparkListenerExecutorRemoved" in {each["Event"] for each in log}
    np.testing.assert_allclose(probabilities, undisturbed[0], atol=1e-5)
