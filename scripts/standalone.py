"""A real standalone cluster on this machine's loopback address, for tests and benchmarks."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pyspark

from scripts.platforms.processes import free_port, server, wait_for

ROOT = Path(__file__).resolve().parents[1]
SPARK = Path(pyspark.__path__[0], "bin")
ENVIRONMENT = os.environ | {
    "SPARK_HOME": str(SPARK.parent),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    "SPARK_DAEMON_MEMORY": "256m",
    "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1",
    "PYSPARK_PYTHON": sys.executable,
}


@dataclass(frozen=True)
class Cluster:
    url: str
    workers: list[subprocess.Popen]

    def submit(self, job: str, *arguments: object, executor_memory: str = "1g", **conf: object) -> list[str]:
        """The command line for one of `jobs/`. Run it in `ENVIRONMENT`."""
        options = [part for key, value in conf.items() for part in ("--conf", f"{key}={value}")]
        options += ["--master", self.url, "--executor-memory", executor_memory, "--conf", "spark.driver.host=127.0.0.1"]
        return [str(part) for part in (SPARK / "spark-submit", *options, ROOT / "jobs" / f"{job}.py", *arguments)]


def _daemon(folder: Path, name: str, *arguments: object) -> AbstractContextManager[subprocess.Popen]:
    command = [SPARK / "spark-class", f"org.apache.spark.deploy.{name.lower()}.{name}", "--host", "127.0.0.1"]
    return server([*command, *arguments], folder / "cluster.log", ENVIRONMENT)


@contextmanager
def standalone(folder: Path, worker_memory: str = "1g", workers: int = 2) -> Iterator[Cluster]:
    """A master, and workers of one core each."""
    (folder := folder.absolute()).mkdir(parents=True, exist_ok=True)
    port, status_port = free_port(), free_port()
    url, opener = f"spark://127.0.0.1:{port}", build_opener(ProxyHandler({}))

    def has_workers(count: int) -> bool:
        with suppress(OSError, ValueError), opener.open(f"http://127.0.0.1:{status_port}/json/") as answer:
            return json.load(answer)["aliveworkers"] == count
        return False

    with ExitStack() as stack:
        master = stack.enter_context(_daemon(folder, "Master", "--port", port, "--webui-port", status_port))
        wait_for(lambda: has_workers(0), folder / "cluster.log", master)
        sizes = ["-c", 1, "-m", worker_memory]
        started = [
            stack.enter_context(
                _daemon(folder, "Worker", "--webui-port", free_port(), *sizes, "-d", folder / name, url)
            )
            for name in (f"worker{number + 1}" for number in range(workers))
        ]
        wait_for(lambda: has_workers(workers), folder / "cluster.log", master)
        yield Cluster(url, started)
