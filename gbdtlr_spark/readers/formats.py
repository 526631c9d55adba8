"""From a path or a name to a table. A new file format needs a case in `sniffer.py`, and a reader listed here."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, timedelta
from typing import TYPE_CHECKING

from pyspark.sql import SparkSession
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.catalog import open_table
from gbdtlr_spark.readers.columnar.reader import read_columnar
from gbdtlr_spark.readers.sniffer import Sniffer
from gbdtlr_spark.readers.sources import list_files
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.readers.text.delimited import read_delimited
from gbdtlr_spark.readers.text.inference import ReadOptions
from gbdtlr_spark.readers.text.json_lines import read_json_lines
from gbdtlr_spark.readers.text.libsvm import read_libsvm
from gbdtlr_spark.readers.text.long_lines import refuse_endless_lines
from gbdtlr_spark.readers.window import Days
from gbdtlr_spark.values.columns import Column

if TYPE_CHECKING:
    from gbdtlr_spark.settings.config import Config

_TEXT_READERS = {"delimited": read_delimited, "json": read_json_lines, "libsvm": read_libsvm}


def read_table(
    spark: SparkSession,
    source: str,
    config: Config,
    *,
    run_date: date | None = None,
    expected: Sequence[Column] | None = None,
    caches: ExitStack | None = None,
    evolving: bool = False,
    like: Table | None = None,
) -> Table:
    """Read a file, folder, glob or catalog table.

    For training, leave `expected` out: a text column's type is inferred from all of its rows. For a model, give its
    columns. With a `run_date`, only the days of `config.window` are read. With `caches`, text is parsed only once,
    and stays on the executors until that closes. An `evolving` table's files may lack columns, which are null there.
    Rows that will join another table, as validation rows do, are read `like` it wherever their own text leaves a doubt.
    """
    reading = ReadOptions(config, expected, caches, evolving)
    if like is not None:
        texts = [name for name, type in like.types.items() if isinstance(type, T.StringType)]
        reading = replace(reading, texts=texts, date_orders=like.time_formats)
    days = _days(reading, run_date)
    if found := open_table(spark, source):
        frame, provider = found
        table = Table.of(days.without_other_days(frame) if days and provider == "iceberg" else frame)
    else:
        listing = list_files(spark, source, reading.known_keys(), days.among if days else None)
        if days and (chosen := days.folders(listing, source)):
            listing, days = chosen, None
        format = Sniffer(spark).format(listing.files)
        if format in _TEXT_READERS:
            refuse_endless_lines(spark, listing)
            table = _TEXT_READERS[format](spark, source, listing, reading)
        else:
            table = read_columnar(spark, source, listing, format, reading, days)
    return days.rows(table, source) if days else table


def _days(reading: ReadOptions, run_date: date | None) -> Days | None:
    window = reading.config.window
    if run_date is None:
        return None
    if window.column is None:
        raise UserError("A run date (--date) needs window.column, the column that holds each row's day.")
    return Days(window.column, run_date - timedelta(window.days - 1), run_date, reading.notation(delimited=True))
