"""Training time with all defaults on the generated log, beside the peers.

python -m scripts.benchmarks.speed WORK_DIR [--millions 1 5 10] [--runs ours xgboost.spark ...]
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from scripts.benchmarks.harness import (
    GBDTLR,
    ON_THE_LOG,
    SCRIPTS,
    click_log,
    days,
    last_day_entropy,
    normalized_entropy,
    print_header,
    print_row,
    run_of,
    timed,
    timed_peer,
    warm_up,
)

Result = tuple[float, float, str]  # the seconds, the NE on day 7, and remarks


def ours(work: Path, log: Path, *settings: str) -> Result:
    model = work / f"model-{log.name}{len(settings) or ''}"
    used = timed(work, GBDTLR, "train", "--input", days(log, 0, 6), "--output", model, *ON_THE_LOG, *settings)
    run = run_of(model)
    stages = ", ".join(f"{stage} {seconds:.0f}" for stage, seconds in run["stages"].items())
    remarks = f"{run['trees']['count']} trees; driver Python {used.python_gb:.2f} GB; {stages}"
    return used.seconds, last_day_entropy(model, log), remarks


def peer(module: str, name: str, work: Path, log: Path) -> Result:
    return *timed_peer(work, module, name, log), ""


def stock_recipe(work: Path, log: Path) -> Result:
    recipe = [sys.executable, SCRIPTS / "benchmarks" / "stock_recipe.py"]
    seconds = timed(work, *recipe, "train", days(log, 0, 6), work / "stock").seconds
    timed(work, *recipe, "score", days(log, 7, 7), work / "stock", work / "stock-scores")
    scores = pq.read_table(work / "stock-scores", columns=["label", "probability"])
    return seconds, normalized_entropy(scores["label"].to_numpy(), scores["probability"].to_numpy()), ""


RUNS: dict[str, Callable[[Path, Path], Result]] = {
    "ours": ours,
    "ours-xgboost": lambda work, log: ours(work, log, "--set", "trees.backend=xgboost"),
    "xgboost.spark": partial(peer, "spark_peers", "xgboost"),
    "lightgbm": partial(peer, "peers", "lightgbm"),
    "vowpal": partial(peer, "peers", "vowpal"),
    "stock": stock_recipe,
    "synapseml": partial(peer, "spark_peers", "synapseml"),
}


def main(work: Path, millions: list[int], runs: list[str]) -> None:
    logs = {size: click_log(work, size * 1_000_000) for size in millions}
    warm_up(work)
    print_header("Rows", "Run", "Seconds", "NE on day 7", "Remarks")
    for size, log in logs.items():
        for name in runs:
            seconds, entropy, remarks = RUNS[name](work, log)
            print_row(f"{size}M", name, f"{seconds:.0f}", f"{entropy:.4f}", remarks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=lambda path: Path(path).resolve())
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 5, 10])
    parser.add_argument("--runs", choices=RUNS, nargs="+", default=["ours", "xgboost.spark", "lightgbm"])
    main(**vars(parser.parse_args()))
