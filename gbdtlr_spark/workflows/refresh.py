"""`gbdtlr refresh`: a model and new rows in, a new model folder out."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from typing import Any

from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.learning.labelled import time_reader
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.progress import log
from gbdtlr_spark.readers import Table, read_table
from gbdtlr_spark.readers.window import after_day
from gbdtlr_spark.report.provenance import without_secrets
from gbdtlr_spark.spark.files import open_output
from gbdtlr_spark.storage.model_folder import last_learned_day, model_id, model_writer, read_run
from gbdtlr_spark.training.refresh import check_settings, refresh_model
from gbdtlr_spark.values.columns import find_names
from gbdtlr_spark.workflows.inputs import Opened, check_apart


def refresh(
    spark: SparkSession,
    model_path: str,
    source: str,
    output: str,
    *,
    changes: Mapping[str, Any] | None = None,
    run_date: date | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns the new model's `run.json`. The old model is never touched."""
    old = Opened.at(spark, model_path, changes)
    reading = replace(old, stored=as_trained(old.stored))
    check_settings(old.stored, old.config)
    for what, path in (("input", source), ("input", old.config.input.validation), ("model", str(old.folder))):
        if path:
            check_apart(spark, output, what, path)
    writer = model_writer(open_output(spark, output), overwrite)
    parent = read_run(old.folder)
    goes_by_days = run_date is not None or not _has_clock(old.stored)
    learned = last_learned_day(parent) if old.config.refresh.skip_learned and goes_by_days else None
    with ExitStack() as caches:
        table, path = _new_days(spark, reading, learned, source, run_date, caches), old.config.input.validation
        validation = reading.read(spark, path, None, caches) if path else None
        refreshed = refresh_model(table, old.stored, old.config, validation)
    run = refreshed.run(parent, model_id(old.folder), run_date) | {"input": without_secrets(source)}
    writer.write(refreshed.files(run))
    return run


def _has_clock(model: Model) -> bool:
    """Whether its rows' own times tell which it has learned, so that it can learn more of the same day."""
    reader = time_reader(model)
    return reader is not None and not reader.is_day


def _new_days(
    spark: SparkSession, old: Opened, learned: str | None, source: str, run_date: date | None, caches: ExitStack
) -> Table:
    """Rows of a day that the model has learned from would count twice."""
    window = old.config.window
    if not (learned and window.column):
        return old.read(spark, source, run_date, caches)
    last, config = date.fromisoformat(learned), old.config
    nothing_new = (
        f"The model has already learned from the days up to {last}, and {source} has no later rows to read. Give it "
        "later days. If these rows are new all the same, set refresh.skip_learned to false."
    )
    if run_date is not None:
        if run_date <= last:
            raise UserError(nothing_new)
        config = config.updated({"window.days": min(window.days, (run_date - last).days)})
    table = read_table(spark, source, config, run_date=run_date, expected=old.stored.converter.needed, caches=caches)
    for name in find_names([window.column], table.columns).values():
        log.info("days: reading only those after %s, the last that the model has learned from", last)
        table = replace(
            after_day(table, name, last, old.model.converter.notation), no_rows=table.no_rows or nothing_new
        )
    return table
