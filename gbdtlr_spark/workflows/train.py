"""`gbdtlr train`: a table in, a model folder out."""

from contextlib import ExitStack
from datetime import date

from pyspark.sql import SparkSession

from gbdtlr_spark.readers import read_table
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.files import open_output
from gbdtlr_spark.storage.model_folder import model_writer
from gbdtlr_spark.training.fit import fit_model
from gbdtlr_spark.training.record import RunRecord
from gbdtlr_spark.workflows.inputs import check_apart


def train(
    spark: SparkSession,
    config: Config,
    source: str,
    output: str,
    *,
    run_date: date | None = None,
    overwrite: bool = False,
) -> RunRecord:
    for path in filter(None, [source, config.input.validation]):
        check_apart(spark, output, "input", path)
    writer = model_writer(open_output(spark, output), overwrite)
    with ExitStack() as caches:
        table, own = read_table(spark, source, config, run_date=run_date, caches=caches), config.input.validation
        validation = read_table(spark, own, config, caches=caches, like=table) if own else None
        fitted = fit_model(table, config, writer.folder, validation).with_lineage(run_date).with_input(source)
    writer.write(fitted.files())
    return fitted.record
