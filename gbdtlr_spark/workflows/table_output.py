"""Scores as a table in Spark's catalog."""

import re
import uuid
from collections.abc import Callable
from functools import partial

from pyspark import StorageLevel
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameWriterV2, SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers import overlaps_input
from gbdtlr_spark.readers.catalog import TABLE_NAME, has_table, table_details
from gbdtlr_spark.scoring.parquet import storable
from gbdtlr_spark.scoring.scored_table import VERSION, ScoredTable
from gbdtlr_spark.spark.errors import cause_of
from gbdtlr_spark.workflows.outputs import nothing_to_replace_with

_MARK = "gbdtlr.scores"  # the table property that proves who wrote a table


def table_writer(
    spark: SparkSession, name: str, overwrite: bool, source: str, version: str
) -> Callable[[ScoredTable], None]:
    """Refuses at once a table that must not be replaced. The function writes the rows."""
    if not TABLE_NAME.fullmatch(name):
        raise UserError(f"--output-table {name!r} is no table's name. Write it as table, db.table or catalog.db.table.")
    exists = has_table(spark, name)
    details = table_details(spark, name) if exists else {}
    if exists and (_MARK, "true") not in spark.sql(f"SHOW TBLPROPERTIES {name}").collect():
        raise UserError(f"The table {name!r} does not hold scores from gbdtlr, and was left alone. Choose a new name.")
    if exists and not overwrite:
        raise UserError(f"The table {name!r} already exists. Choose another, or pass --overwrite.")
    if "Location" in details and overlaps_input(spark, source, details["Location"]):
        raise UserError(f"The table {name!r} is the input {source!r}, or shares its files. Choose another table.")
    provider = details.get("Provider") or str(spark.conf.get("spark.sql.sources.default"))

    def writer(rows: DataFrame, target: str) -> DataFrameWriterV2:
        marked = rows.writeTo(target).using(provider).tableProperty(_MARK, "true")
        return marked.tableProperty(f"gbdtlr.{VERSION}", version)

    def write(scored: ScoredTable) -> None:
        # Delta plans a write anew, and loses what is observed of the rows. So they are computed first, once.
        rows = storable(scored.frame).persist(StorageLevel.DISK_ONLY)
        try:
            if not rows.count() and exists:
                raise nothing_to_replace_with(name)
            _replace(spark, name, exists, partial(writer, rows))
        except AnalysisException as error:
            raise UserError(
                f"Cannot write the table {name!r}: {cause_of(error)}. Check its name and catalog."
            ) from error
        finally:
            rows.unpersist()

    return write


def _replace(spark: SparkSession, name: str, exists: bool, writer: Callable[[str], DataFrameWriterV2]) -> None:
    try:
        writer(name).createOrReplace()  # Iceberg and Delta commit in one step
        return
    except AnalysisException as error:
        if "REPLACE TABLE AS SELECT" not in str(error):
            raise
    # A Hive table cannot. The old one goes only once the new one is whole.
    staged = re.sub("`?$", rf"_staging_{uuid.uuid4().hex[:12]}\g<0>", name, count=1)
    try:
        writer(staged).create()
    except BaseException:
        spark.sql(f"DROP TABLE IF EXISTS {staged}")
        raise
    if exists:
        spark.sql(f"DROP TABLE {name}")
    spark.sql(f"ALTER TABLE {staged} RENAME TO {'.'.join(re.findall(r'`[^`]+`|[^.]+', name)[-2:])}")
