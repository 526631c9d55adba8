"""Starting a server, waiting for it, and ending it with all that it started."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil

T = TypeVar("T")

# These JVMs are short-lived, and share two cores.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
QUICK_JVM = f"{QUICK_START} -XX:+UseSerialGC"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(command: Sequence[object], log: Path, environment: Mapping[str, str]) -> Iterator[subprocess.Popen]:
    with log.open("a") as file:
        streams = {"stdin": subprocess.PIPE, "stdout": file, "stderr": file}
        process = subprocess.Popen(list(map(str, command)), env=environment, cwd=log.parent, **streams)
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            parent.suspend()  # or it would replace its children
            for each in [parent, *parent.children(recursive=True)]:
                with suppress(psutil.Error):
                    each.kill()
        process.communicate()


def wait_for(find: Callable[[], T | None], log: Path, process: subprocess.Popen | None = None, every: float = 0.3) -> T:
    """Poll until `find` gives something. The limit only keeps a broken server from hanging the tests."""
    deadline = time.monotonic() + 600
    while not (found := find()):
        if time.monotonic() > deadline or (process and process.poll() is not None):
            raise RuntimeError(f"Waited in vain. {log} ends:\n{log.read_text(errors='replace')[-6000:]}")
        time.sleep(every)
    return found


def find_jvm(parent: subprocess.Popen, main_class: str) -> psutil.Process | None:
    """Among the descendants are also Python workers and passing helpers, which may end while they are looked at."""
    for process in psutil.Process(parent.pid).children(recursive=True):
        with suppress(psutil.Error):
            if process.name() == "java" and any(word.endswith(main_class) for word in process.cmdline()):
                return process
    return None


def kill_executor(parent: subprocess.Popen) -> None:
    find_jvm(parent, "CoarseGrainedExecutorBackend").kill()
