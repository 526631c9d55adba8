"""A damaged or unwritable class-data archive does no harm, and nor do the user's own options for the JVM."""

import os
import subprocess
import sys
import time

import pytest

START = """
from gbdtlr_spark.spark.launching import launch
import atexit, pyspark
launch({"spark.driver.memory": "1g"})
print(pyspark.SparkContext._jvm.System.getProperty("java.vm.info"))
"""
pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache")]


def start(cache, then="atexit._clear()"):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK_GATEWAY")}
    command = [sys.executable, "-c", START + then]
    return subprocess.check_output(command, env=environment | {"XDG_CACHE_HOME": str(cache)}, text=True)


def test_an_archive_is_made_after_a_start_and_is_dropped_once_damaged(tmp_path):
    start(tmp_path, then="")
    for _ in range(600):
        if lists := list(tmp_path.rglob("classes.txt")):
            break
        time.sleep(0.2)
    archive = lists[0].with_name("classes.jsa")
    assert "sharing" in start(tmp_path) and archive.exists()
    archive.chmod(0o600)
    with archive.open("r+b") as file:
        file.seek(archive.stat().st_size // 2)
        file.write(b"\xff" * 4096)
    assert "mixed mode" in start(tmp_path) and not archive.exists()


def test_a_cache_folder_that_cannot_be_made_is_done_without_and_the_users_collector_stands(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:+UseG1GC")
    (tmp_path / "file").touch()
    assert "mixed mode" in start(tmp_path / "file")
