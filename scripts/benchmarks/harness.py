"""What the benchmarks share: the generated log, timed processes, and test metrics computed outside the product."""

import contextlib
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import pyarrow.dataset as ds
from sklearn.metrics import log_loss

from gbdtlr_spark import Scorer

SCRIPTS = Path(__file__).resolve().parents[1]
GBDTLR = Path(sys.executable).with_name("gbdtlr")
ON_THE_LOG = ["--label", "label", "--overwrite", "--set", "data.exclude=day,p_true"]
FIFTY_TREES = ["--set", "trees.count=50", "--set", "trees.depth=5"]


@dataclass(frozen=True)
class Measured:
    seconds: float
    python_gb: float  # peak resident memory of the driver's two processes
    jvm_gb: float


def timed(work: Path, *command: object) -> Measured:
    """Whole-process wall time. Output is appended to `work`/log.txt."""
    peaks, start = {"python": 0, "java": 0}, time.perf_counter()
    with (work / "log.txt").open("a") as log:
        process = psutil.Popen([str(part) for part in command], stdout=log, stderr=log)
        driver: dict[str, psutil.Process] = {}
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                if len(driver) < 2 or time.perf_counter() - start < 10:  # launchers come and go at the start
                    family = [process, *process.children()]
                    driver = {"java" if each.name() == "java" else "python": each for each in family}
                for kind, each in driver.items():
                    peaks[kind] = max(peaks[kind], each.memory_info().rss)
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{command[:2]} failed: see {work / 'log.txt'}")
    return Measured(time.perf_counter() - start, peaks["python"] / 1e9, peaks["java"] / 1e9)


def click_log(work: Path, rows: int) -> Path:
    folder = work / f"clicks-{rows}"
    if not folder.exists():
        subprocess.run([sys.executable, SCRIPTS / "make_clicks.py", folder, "--rows", str(rows)], check=True)
    return folder


def days(log: Path, first: int, last: int) -> str:
    return f"{log}/day0[{first}-{last}]-*.parquet"


def normalized_entropy(labels: Any, probabilities: Any) -> float:
    return log_loss(labels, probabilities) / log_loss(labels, [labels.mean()] * len(labels))


def last_day_entropy(model: Path, log: Path) -> float:
    rows = ds.dataset(sorted(map(str, log.glob("day07-*")))).to_table()
    return normalized_entropy(rows["label"].to_numpy(), Scorer.load(model).predict_proba(rows)[:, 1])


def run_of(model: Path) -> dict[str, Any]:
    return json.loads((model / "run.json").read_text())


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|", flush=True)


def timed_peer(work: Path, module: str, name: str, log: Path) -> tuple[float, float]:
    """The seconds until a peer of that module has trained, and its NE on day 7."""
    start = time.time()
    timed(work, sys.executable, "-m", f"scripts.benchmarks.{module}", name, log, work / "peer.txt")
    trained, entropy = map(float, (work / "peer.txt").read_text().split())
    return trained - start, entropy


def warm_up(work: Path) -> None:
    """Have the loops compiled and the JVM's class-data archive made, as they are for anyone after their first run."""
    paths = ["--input", SCRIPTS.parent / "examples" / "flights.parquet", "--output", work / "warm-up"]
    timed(work, GBDTLR, "train", *paths, "--label", "late", "--overwrite", "--set", "trees.count=2")
    time.sleep(2)
    while any(
        "gbdtlr_spark.spark.class_archive" in (each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"])
    ):
        time.sleep(1)
