"""A real standalone cluster on this machine's loopback address, for tests and benchmarks."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pyspark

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


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _daemon(folder: Path, name: str, *arguments: object) -> Iterator[subprocess.Popen]:
    command = [SPARK / "spark-class", f"org.apache.spark.deploy.{name.lower()}.{name}", "--host", "127.0.0.1"]
    with (folder / "cluster.log").open("a") as log:
        process = subprocess.Popen(
            [*command, *map(str, arguments)], env=ENVIRONMENT, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)  # its own group, with its executors
        process.wait()


@contextmanager
def standalone(folder: Path, worker_memory: str = "1g") -> Iterator[Cluster]:
    """A master and two workers of one core each."""
    folder.mkdir(parents=True, exist_ok=True)
    port, status_port = free_port(), free_port()
    url, opener = f"spark://127.0.0.1:{port}", build_opener(ProxyHandler({}))

    def wait_for(workers: int) -> None:
        for _ in range(600):
            with suppress(OSError, ValueError), opener.open(f"http://127.0.0.1:{status_port}/json/") as answer:
                if json.load(answer)["aliveworkers"] == workers:
                    return
            time.sleep(0.2)
        raise TimeoutError(f"The cluster did not start: see {folder / 'cluster.log'}")

    with ExitStack() as stack:
        stack.enter_context(_daemon(folder, "Master", "--port", port, "--webui-port", status_port))
        wait_for(0)
        sizes = ["-c", 1, "-m", worker_memory]
        workers = [
            stack.enter_context(
                _daemon(folder, "Worker", "--webui-port", free_port(), *sizes, "-d", folder / name, url)
            )
            for name in ("worker1", "worker2")
        ]
        wait_for(len(workers))
        yield Cluster(url, workers)
