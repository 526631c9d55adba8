"""A real Kafka broker on 127.0.0.1, from Maven's jars, and a way to put records on it."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from scripts.platforms.jars import SPARK_JARS, fetch
from scripts.platforms.processes import QUICK_JVM, free_port, is_listening, server, wait_for

_CLUSTER_ID = "Z2JkdGxyLXNwYXJrLXRlcw"


def connector() -> str:
    """For `spark.jars`."""
    return ",".join(map(str, fetch("kafka")))


@contextmanager
def broker(folder: Path, partitions: int = 2) -> Iterator[str]:
    """Gives HOST:PORT. A topic is created when it is first written to."""
    port, controller = free_port(), free_port()
    settings = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@127.0.0.1:{controller}",
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}",
        "controller.listener.names": "CONTROLLER",
        "log.dirs": folder / "topics",
        "num.partitions": partitions,
        "offsets.topic.replication.factor": 1,
        "log.cleaner.enable": "false",
    }
    properties, log = folder / "server.properties", folder / "broker.log"
    properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    java = ["java", *QUICK_JVM.split(), "-cp", _class_path()]
    formatting = ["kafka.tools.StorageTool", "format", "--cluster-id", _CLUSTER_ID, "--config", properties]
    subprocess.run([*java, *formatting], check=True, stdout=subprocess.DEVNULL)
    with server([*java, "kafka.Kafka", properties], log, os.environ) as process:
        wait_for(lambda: is_listening(port), log, process)
        yield f"127.0.0.1:{port}"


def produce(address: str, topic: str, values: Sequence[str]) -> None:
    """Each value is one line. The records go to the topic's partitions in turn."""
    program = ["-cp", _class_path(), Path(__file__).with_name("Produce.java"), address, topic]
    subprocess.run(["java", *QUICK_JVM.split(), *program], input="\n".join(values), text=True, check=True)


def _class_path() -> str:
    return os.pathsep.join(map(str, [*fetch("broker"), SPARK_JARS / "*"]))
