"""`gbdtlr score`: a model and rows in, the same rows with their predictions out."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any

from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.progress import log
from gbdtlr_spark.scoring.scored_table import Outputs, ScoredTable
from gbdtlr_spark.spark.errors import user_errors
from gbdtlr_spark.storage.model_folder import model_id, read_run, version_name
from gbdtlr_spark.workflows.inputs import Opened, check_apart
from gbdtlr_spark.workflows.outputs import scores_writer, write_scores
from gbdtlr_spark.workflows.table_output import table_writer


def score(
    spark: SparkSession,
    model_path: str,
    source: str,
    output: str,
    *,
    as_table: bool = False,
    changes: Mapping[str, Any] | None = None,
    run_date: date | None = None,
    overwrite: bool = False,
    prefix: str = "",
    keep: Sequence[str] | None = None,
    reasons: int = 0,
    adverse: bool = False,
    threshold: float | str | None = None,
    version_column: str | None = None,
) -> dict[str, Any]:
    """`output` is a folder, or with `as_table` a table's name. `threshold` is a probability, or "f1"."""
    opened = Opened.at(spark, model_path, changes)
    version = version_name(opened.folder) or model_id(opened.folder)
    outputs = Outputs(keep, reasons, _threshold(threshold, opened), version, version_column, adverse)
    if as_table:
        write = table_writer(spark, output, overwrite, source, version)
    else:
        check_apart(spark, output, "input", source)
        check_apart(spark, output, "model", str(opened.folder))
        write = partial(write_scores, scores_writer(spark, output, overwrite), version=version)
    with user_errors():
        table = opened.read(spark, source, run_date)
        if table.no_rows and table.frame.isEmpty():
            raise UserError(table.no_rows)
        scored = ScoredTable(table, opened.model, prefix, outputs)
        log.info("score: writing %s", output)
        write(scored)
    scored.report_drift()
    return {"rows": scored.rows, "model": model_id(opened.folder), "output": output}


def _threshold(given: float | str | None, opened: Opened) -> float | None:
    if given == "f1":
        if not (table := read_run(opened.folder)["curves"].get("thresholds")):
            raise UserError(
                "--threshold f1 needs a model of two classes that has a table of thresholds in its report, and this "
                "one has none. Give a probability: `gbdtlr evaluate --thresholds` lists some."
            )
        best = max(table, key=lambda line: line["f1"])["threshold"]
        log.info("threshold: %.4g, which had the best F1 on the validation rows", best)
        return best
    try:
        return None if given is None else float(given)
    except ValueError:
        raise UserError(f"--threshold is {given!r}. Give a probability, such as 0.2, or f1.") from None
