"""What each way of judging, watching and scoring costs, against its plain form, in one warm session.

python -m scripts.benchmarks.ranking WORK_DIR [ROWS ...]
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import psutil
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from gbdtlr_spark.readers import read_table
from gbdtlr_spark.readers.health import health_by_day
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.session import open_session
from gbdtlr_spark.workflows.evaluate import ScoreColumn, compare, evaluate
from gbdtlr_spark.workflows.monitor import monitor
from gbdtlr_spark.workflows.refresh import refresh
from gbdtlr_spark.workflows.score import score
from gbdtlr_spark.workflows.train import train
from scripts.benchmarks.harness import click_log, days, print_header, print_row

PLAIN = Config().updated({"data.label": "label", "data.exclude": "day,p_true", "trees.count": 50, "trees.depth": 5})
CONSTRAINED = PLAIN.updated({"data.increasing": "I1", "data.decreasing": "I2", "data.training_only": "I3"})
FIRST_DAY = 1_767_225_600  # 2026-01-01
USER = "C26"  # the id with the most values

Tasks = dict[str, Callable[[], object]]


def cpu_seconds() -> float:
    """Of the whole machine, since Python's workers come and go."""
    times = psutil.cpu_times()
    return times.user + times.system


def with_times(spark: SparkSession, log: Path) -> str:
    """A copy of the log in which each row also has its time."""
    shown_at = F.timestamp_seconds(FIRST_DAY + (F.col("day") + F.rand(0)) * 86_400)
    copy = log.with_name(f"{log.name}-timed")
    if not (copy / "_SUCCESS").exists():
        spark.read.parquet(str(log)).withColumn("shown_at", shown_at).write.mode("overwrite").parquet(str(copy))
    return str(copy)


def families(spark: SparkSession, models: dict[str, str], log: str, output: Path) -> Iterator[Tasks]:
    """The first task of each family is the plain form."""
    model, logged = models["plain"], ScoreColumn("p_true")
    scored = partial(score, spark, model, log, str(output / "scores"), overwrite=True)
    evaluated, compared = partial(evaluate, spark, model, log), partial(compare, spark, [logged, model], log)
    monitored = partial(monitor, spark, model, log, str(output / "monitor"), overwrite=True)
    yield {
        "`evaluate`": evaluated,
        "`evaluate --group --thresholds`": partial(evaluated, group=USER, thresholds=True),
        "`evaluate --by`, three columns": partial(evaluated, by=["day", "I1", "I5"]),
        "`evaluate --by` a time, in days": partial(evaluated, by="shown_at"),
        "`evaluate --by hour`": partial(evaluated, by="shown_at:hour"),
        "`evaluate --score-column`": partial(evaluate, spark, logged, log, changes={"data.label": "label"}),
        "`evaluate --use-training-only`": partial(evaluate, spark, models["constrained"], log, use_training_only=True),
        "`compare --score-column`": compared,
        "`compare --score-column --by day`": partial(compared, by="shown_at:day"),
        "`compare --group`, two models": partial(compare, spark, [*models.values()], log, group=USER),
        "`monitor`": monitored,
        "`monitor --by hour`": partial(monitored, by="shown_at:hour"),
        "`score --keep`": partial(scored, keep=[USER]),
        "`score --keep --reasons 3 --adverse`": partial(scored, keep=[USER], reasons=3, adverse=True),
    }
    yield {"`score`": scored, "`score --reasons 3`": partial(scored, reasons=3)}
    config = PLAIN.updated({"window.column": "day"})
    guards = partial(health_by_day, read_table(spark, log, config), config)
    yield {"the daily guards": guards, "the guards, with checksums": partial(guards, checksums=True)}
    yield {
        f"`refresh`, {name}": partial(refresh, spark, model, log, str(output / "refreshed"), overwrite=True)
        for name, model in models.items()
    }


def main(work: Path, sizes: list[int]) -> None:
    logs, output = {rows: click_log(work, rows) for rows in sizes}, work / "ranking"
    models = {name: str(output / name) for name in ("plain", "constrained")}
    with open_session(Config()) as spark:
        for model, config in zip(models.values(), (PLAIN, CONSTRAINED), strict=True):
            train(spark, config, days(click_log(work, min(max(sizes), 1_000_000)), 0, 0), model, overwrite=True)
        for tasks in families(spark, models, with_times(spark, logs[min(sizes)]), output):
            for task in tasks.values():  # warms the JVM, and compiles every loop
                task()
        print_header("Rows", "Task", "Seconds", "CPU seconds", "CPU, against the plain form")
        for rows, log in logs.items():
            for tasks in families(spark, models, with_times(spark, log), output):
                costs = []
                for name, task in tasks.items():
                    start, before = time.perf_counter(), cpu_seconds()
                    task()
                    costs.append(cpu_seconds() - before)
                    seconds = time.perf_counter() - start
                    print_row(f"{rows:,}", name, f"{seconds:.1f}", f"{costs[-1]:.1f}", f"{costs[-1] / costs[0]:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), [*map(int, sys.argv[2:])] or [10_000, 5_000_000])
