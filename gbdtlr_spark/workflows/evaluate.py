"""`gbdtlr evaluate` and `gbdtlr compare`: models or logged scores, and labelled rows in, metrics out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any

from pyspark.sql import SparkSession

from gbdtlr_spark.progress import log
from gbdtlr_spark.readers import Table, read_table
from gbdtlr_spark.scoring.evaluate import compare_table, evaluate_table, with_training_only, with_weights_if_present
from gbdtlr_spark.scoring.measure import Judged
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.workflows.inputs import Opened


@dataclass(frozen=True)
class ScoreColumn:
    """Stands in place of a model's path, for probabilities that are in the table."""

    name: str


def evaluate(
    spark: SparkSession,
    model_path: str | ScoreColumn,
    source: str,
    *,
    changes: Mapping[str, Any] | None = None,
    run_date: date | None = None,
    by: str | Sequence[str] | None = None,
    group: str | None = None,
    thresholds: bool = False,
    use_training_only: bool = False,
) -> dict[str, Any]:
    log.info("evaluate: reading %s", source)
    with _read(spark, [model_path], source, changes, run_date, use_training_only) as (table, [judged], config):
        return evaluate_table(table, judged, config, by, group, thresholds)


def compare(
    spark: SparkSession,
    model_paths: Sequence[str | ScoreColumn],
    source: str,
    *,
    changes: Mapping[str, Any] | None = None,
    run_date: date | None = None,
    by: str | Sequence[str] | None = None,
    group: str | None = None,
    use_training_only: bool = False,
) -> dict[str, Any]:
    """The label, the weights and the reading options are the first model's."""
    log.info("compare: reading %s", source)
    with _read(spark, model_paths, source, changes, run_date, use_training_only) as (table, judged, config):
        result = compare_table(table, judged, config, group, by=by)
    names = [
        {"model": each} if isinstance(each, str) else {"model": None, "score_column": each.name} for each in model_paths
    ]
    return result | {"models": [name | each for name, each in zip(names, result["models"], strict=True)]}


@contextmanager
def _read(
    spark: SparkSession,
    paths: Sequence[str | ScoreColumn],
    source: str,
    changes: Mapping[str, Any] | None,
    run_date: date | None,
    use_training_only: bool,
) -> Iterator[tuple[Table, list[Judged], Config]]:
    opened = {path: Opened.at(spark, path, changes) for path in paths if isinstance(path, str)}
    judged: list[Judged] = [opened[path].model if isinstance(path, str) else path.name for path in paths]
    judged = with_training_only(judged) if use_training_only else judged
    first = next(iter(opened.values()), None)
    config = first.config if first else Config().updated(changes or {})
    columns: dict[str, Column] = {}
    for each in judged:
        for column in [Column(each, "number")] if isinstance(each, str) else each.converter.needed:
            if column.name not in columns or column.kind == "category":  # a model can read its numbers from text too
                columns[column.name] = column
    expected = [*columns.values()] if first else None  # without a model, text is read as training would read it
    with ExitStack() as caches:
        table = read_table(spark, source, config, run_date=run_date, expected=expected, caches=caches)
        if "data.weight_column" not in (changes or {}):
            config = with_weights_if_present(config, table)
        yield table, judged, config
