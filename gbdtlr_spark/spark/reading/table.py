"""Reading a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from pyspark.sql import DataFrame, SparkSession

from gbdtlr_spark.features.columns import Column
from gbdtlr_spark.settings.config import Config


@dataclass(frozen=True)
class Table:
    frame: DataFrame
    time_formats: dict[str, str]


def read_table(
    spark: SparkSession,
    source: str,
    config: Config,
    *,
    run_date: date | None = None,
    expected: Sequence[Column] | None = None,
    time_formats: Mapping[str, str] | None = None,
) -> Table:
    if source.removesuffix(".gz").endswith(".csv"):
        return Table(spark.read.csv(source, header=True, inferSchema=True, escape='"', mode="FAILFAST"), {})
    return Table(spark.read.parquet(source), {})
