"""Training time with all defaults on the generated log, beside the peers.

python -m scripts.benchmarks.speed WORK_DIR [--millions 1 5 10] [--runs ours xgboost.spark ...]
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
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

_FIT = """
import os, sys
from pyspark.sql import SparkSession
from gbdtlr_spark import GBDTLRClassifier

os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
spark = SparkSession.builder.config("spark.driver.memory", "8g").config("spark.ui.enabled", False).getOrCreate()
rows = spark.read.parquet(sys.argv[1]).drop("day", "p_true")
GBDTLRClassifier().fit(rows).write().overwrite().save(sys.argv[2])
"""


def ours(work: Path, log: Path, *settings: str) -> Result:
    return _measured(work, log, GBDTLR, "train", "--input", days(log, 0, 6), *ON_THE_LOG, *settings, "--output")


def ours_from_csv(work: Path, log: Path) -> Result:
    (copy := log.with_name(f"{log.name}-csv")).mkdir(exist_ok=True)
    for file in log.glob("day0[0-6]*"):
        pyarrow.csv.write_csv(pq.read_table(file), copy / f"{file.stem}.csv")
    return _measured(work, log, GBDTLR, "train", "--input", copy, *ON_THE_LOG, "--output")


def ours_with_list(work: Path, log: Path) -> Result:
    """One more column, with the user's ten last ids, which tell nothing."""
    (copy := log.with_name(f"{log.name}-lists")).mkdir(exist_ok=True)
    for file in log.glob("day*"):
        rows = pq.read_table(file)
        items = rows["C20"].combine_chunks().take(np.random.default_rng(0).integers(len(rows), size=10 * len(rows)))
        history = pa.ListArray.from_arrays(np.arange(len(rows) + 1, dtype=np.int32) * 10, items)
        pq.write_table(rows.append_column("history", history), copy / file.name)
    return ours(work, copy)


def ours_from_dataframe(work: Path, log: Path) -> Result:
    return _measured(work, log, sys.executable, "-c", _FIT, days(log, 0, 6))


def _measured(work: Path, log: Path, *command: object) -> Result:
    """The command takes the model's path last."""
    model = work / f"model-{log.name}"
    used, run = timed(work, *command, model), run_of(model)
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
    "ours-csv": ours_from_csv,
    "ours-list": ours_with_list,
    "ours-dataframe": ours_from_dataframe,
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
