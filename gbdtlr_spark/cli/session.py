"""The Spark session of a command. Under spark-submit, every choice that it was given stands."""

import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.linear.memory import half_of_memory_gb
from gbdtlr_spark.settings.config import Config

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_NEEDS_JAVA = "Install Java 17 or 21, and put it on PATH or set JAVA_HOME."
_ANYWHERE = {"spark.app.name": "gbdtlr", "spark.ui.showConsoleProgress": "false"}


@contextmanager
def open_session(config: Config) -> Iterator["SparkSession"]:
    from pyspark import SparkConf, SparkContext
    from pyspark.sql import SparkSession

    from gbdtlr_spark.spark.failures import user_errors

    if (running := SparkSession.getActiveSession()) is not None:  # a notebook's, which is not ours to stop
        with user_errors():
            yield running
        return
    wanted = {key: str(value).lower() if isinstance(value, bool) else value for key, value in config.spark.items()}
    wanted = _ANYWHERE | {key if key.startswith("spark.") else f"spark.{key}": value for key, value in wanted.items()}
    if "PYSPARK_GATEWAY_PORT" in os.environ:  # spark-submit has started the JVM
        SparkContext._ensure_initialized()
        given = SparkConf()
        wanted = {key: value for key, value in wanted.items() if not given.contains(key)}
    else:
        _check_java()
        if wanted.get("spark.master", "local").startswith("local"):
            wanted = _local_mode() | wanted
    spark = SparkSession.builder.config(map=dict(wanted)).getOrCreate()
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        spark.sparkContext.setLogLevel(spark.conf.get("spark.log.level", None) or "OFF")
    for noisy in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        logging.getLogger(noisy).disabled = True
    try:
        with user_errors():
            yield spark
    finally:
        spark.stop()


def _local_mode() -> dict[str, str]:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    log_settings = Path(__file__).with_name("log4j2.properties").as_uri()
    java_options = f"-Dlog4j2.configurationFile={log_settings} -XX:+UseParallelGC -XX:-DontCompileHugeMethods"
    return {
        "spark.master": "local[*]",
        "spark.driver.memory": f"{max(1024, int(half_of_memory_gb() * 700))}m",
        "spark.driver.extraJavaOptions": java_options,
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(os.cpu_count()),
        "spark.executorEnv.PYTHONWARNINGS": "ignore",
    }


def _check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if java is None:
        where = f"JAVA_HOME is {home!r}, which has no bin/java" if home else "there is no java on PATH"
        raise UserError(f"Spark needs Java, but {where}. {_NEEDS_JAVA}")
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', answer)
    if version is None or int(version[1]) < 17:
        raise UserError(f"Spark needs Java 17 or later, but {java} says {answer.strip()[:80]!r}. {_NEEDS_JAVA}")
