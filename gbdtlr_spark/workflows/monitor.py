"""`gbdtlr monitor`: a model and rows in, each column's stability out."""

import json
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import date
from typing import Any

from pyspark.sql import SparkSession

from gbdtlr_spark.progress import log
from gbdtlr_spark.report.page import render_monitor
from gbdtlr_spark.report.provenance import without_secrets
from gbdtlr_spark.scoring.monitor import monitor_table
from gbdtlr_spark.spark.files import open_output
from gbdtlr_spark.storage.folder import Folder
from gbdtlr_spark.storage.format import json_bytes
from gbdtlr_spark.storage.model_folder import model_id, version_name
from gbdtlr_spark.storage.writer import Kind, Writer
from gbdtlr_spark.workflows.inputs import Opened, check_apart

RESULTS, PAGE = "monitor.json", "monitor.html"


def monitor(
    spark: SparkSession,
    model_path: str,
    source: str,
    output: str | None = None,
    *,
    changes: Mapping[str, Any] | None = None,
    run_date: date | None = None,
    by: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """`output` is a folder, for the result and its page."""
    opened, writer = Opened.at(spark, model_path, changes), None
    if output is not None:
        check_apart(spark, output, "input", source)
        check_apart(spark, output, "model", str(opened.folder))
        kind = Kind("a monitoring result", re.compile(f"{RESULTS}|{PAGE}"), RESULTS, _proven)
        writer = Writer(open_output(spark, output), kind, overwrite)
    with ExitStack() as caches:
        log.info("monitor: reading %s", source)
        result = monitor_table(opened.read(spark, source, run_date, caches), opened.model, opened.config, by)
    result = {
        "model": version_name(opened.folder) or model_id(opened.folder),
        "input": without_secrets(source),
    } | result
    if writer:
        writer.write({PAGE: render_monitor(result).encode(), RESULTS: json_bytes(result)})
        log.info("monitor: the page is %s/%s", writer.folder, PAGE)
    else:
        log.info("monitor: --output FOLDER also writes a page with plots")
    return result


def _proven(folder: Folder, names: set[str]) -> set[str]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        if {"model", "psi", "drifted", "periods"} <= set(json.loads(folder.read(RESULTS))):
            return names & {RESULTS, PAGE}
    return set()
