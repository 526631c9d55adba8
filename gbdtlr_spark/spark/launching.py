"""Starting the JVM where spark-submit has not, and the settings that make local mode quick and quiet."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from threading import Thread

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.linear.memory import half_of_memory_gb
from gbdtlr_spark.spark.class_archive import ClassArchive

_NEEDS_JAVA = "Install Java 17 or 21, and put it on PATH or set JAVA_HOME."
_OPTIONS = "spark.driver.extraJavaOptions"
_JAVA_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "SPARK_SUBMIT_OPTS")
_LOCAL_JVM = [
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-Xmn512m",  # with huge pages, this spares the kernel from handing out gigabytes a few kilobytes at a time
    "-XX:InitialRAMPercentage=10",
    "-XX:MetaspaceSize=256m",  # or loading Spark's classes sets off full collections
    "-XX:+UseTransparentHugePages",
    # A run is short, and a third of it would go to the compiler. Less inlining halves that.
    "-XX:MaxInlineLevel=5",
    "-XX:FreqInlineSize=80",
    "-XX:InlineSmallCode=800",
    "-Xlog:disable",  # the JVM's own warnings would go to standard output, among the results
]


def launch(wanted: dict[str, str]) -> dict[str, str]:
    """Returns the properties that the JVM was started with."""
    from pyspark import SparkConf, SparkContext, __version__
    from pyspark.java_gateway import launch_gateway

    _check_spark_home(__version__)
    java, archive = _checked_java(__version__), None
    if wanted.get("spark.master", "local").startswith("local"):
        is_ours, wanted = _OPTIONS not in wanted and SparkContext._gateway is None, _local_mode(wanted) | wanted
        if is_ours and os.name == "posix":
            archive = ClassArchive(java, wanted.get("spark.driver.extraClassPath"), *_class_path())
            wanted[_OPTIONS] = " ".join([wanted[_OPTIONS], *archive.options()])
    if SparkContext._gateway is None:
        reading, writing = os.pipe()
        Thread(target=_relay, args=(os.fdopen(reading, errors="replace"),), daemon=True).start()
        conf = SparkConf(loadDefaults=False).setAll(list(wanted.items()))
        SparkContext._ensure_initialized(gateway=launch_gateway(conf, {"stderr": writing}))
        os.close(writing)
    if archive:
        archive.started(SparkContext._jvm, [f"-Xmx{wanted['spark.driver.memory']}", *_collector(wanted)])
    return wanted


def _class_path() -> list[object]:
    """What Spark's own part of it follows from."""
    from pyspark.find_spark_home import _find_spark_home

    jars = Path(_find_spark_home(), "jars")
    return [jars, jars.exists() and jars.stat().st_mtime, *map(os.environ.get, ("SPARK_CONF_DIR", "HADOOP_CONF_DIR"))]


def _relay(lines: Iterable[str]) -> None:
    """Pass on the JVM's standard error, without the one line that Spark 4 causes and no option turns off."""
    sys.stderr.writelines(line for line in lines if not line.startswith("WARNING: Using incubator modules"))


def _collector(wanted: dict[str, str]) -> list[str]:
    """The quickest for a short job, unless the user has chosen one: a JVM refuses to start with two."""
    given = [*(os.environ.get(name, "") for name in _JAVA_VARIABLES), wanted.get("spark.driver.defaultJavaOptions", "")]
    return [] if re.search(r"-XX:\+Use\w+GC\b", " ".join(given)) else ["-XX:+UseParallelGC"]


def _local_mode(wanted: dict[str, str]) -> dict[str, str]:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    log_settings = Path(__file__).with_name("log4j2.properties").as_uri()
    return {
        "spark.master": "local[*]",
        "spark.driver.memory": f"{max(1024, int(half_of_memory_gb() * 700))}m",
        _OPTIONS: " ".join([f"-Dlog4j2.configurationFile={log_settings}", *_collector(wanted), *_LOCAL_JVM]),
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": str(os.cpu_count()),
        # Nothing crosses a network, and the trees' hundreds of small jobs would each pay for this.
        "spark.broadcast.compress": "false",
        "spark.broadcast.checksum": "false",
        "spark.shuffle.checksum.enabled": "false",
        "spark.python.daemon.module": "gbdtlr_spark.spark.daemon" if sys.platform == "linux" else "pyspark.daemon",
        # Over TCP, each Python task waits 40 ms for an acknowledgement. Spark knows this setting from 4.1.
        "spark.python.unix.domain.socket.enabled": str(sys.platform == "linux").lower(),
        "spark.executorEnv.PYTHONWARNINGS": "ignore",
        # glibc would give each block's arrays back to the kernel, and fault them in again for the next.
        "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(2**28),
        "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(2**25),
    }


def _check_spark_home(pyspark: str) -> None:
    home = os.environ.get("SPARK_HOME")
    for jar in Path(home, "jars").glob("spark-core_*.jar") if home else ():
        if (version := jar.stem.split("-")[2]).split(".")[:2] != pyspark.split(".")[:2]:
            raise UserError(
                f"SPARK_HOME ({home}) holds Spark {version}, but this Python has pyspark {pyspark}. Unset SPARK_HOME, "
                f"install pyspark=={version}, or run the job through that Spark's spark-submit."
            )


def _checked_java(pyspark: str) -> str:
    """What it says of its version."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if java is None:
        where = f"JAVA_HOME is {home!r}, which has no bin/java" if home else "there is no java on PATH"
        raise UserError(f"Spark needs Java, but {where}. {_NEEDS_JAVA}")
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', answer)
    if version is None or int(version[1]) < 17:
        raise UserError(f"Spark needs Java 17 or later, but {java} says {answer.strip()[:80]!r}. {_NEEDS_JAVA}")
    if pyspark.startswith("3.") and int(version[1]) >= 21:
        raise UserError(
            f"Spark {pyspark}'s Arrow fails on Java {version[1]}. Set JAVA_HOME to Java 17, or use Spark 4."
        )
    return answer
