"""Reading only some days of a table."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa
from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.sources import Listing
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.spark.frames import quoted
from gbdtlr_spark.values.columns import find_names, match_names
from gbdtlr_spark.values.converter import read_days
from gbdtlr_spark.values.notation import Notation

EPOCH = date(1970, 1, 1)


def on_days(table: Table, column: str, days: Collection[date], notation: Notation) -> Table:
    [name] = match_names([column], table.columns, "window.column names")
    return table.where(name, partial(_is_among, [(day - EPOCH).days for day in days], name, notation))


def after_day(table: Table, name: str, last: date, notation: Notation) -> Table:
    """A row without a day stays."""
    return table.where(name, lambda values: ~(read_days(values, name, notation) <= (last - EPOCH).days))


def _is_among(days: list[int], name: str, notation: Notation, values: pa.Array) -> np.ndarray:
    return np.isin(read_days(values, name, notation), days)


@dataclass(frozen=True)
class Days:
    """The days from `first` to `last`, both included, by `column` and in UTC."""

    column: str
    first: date
    last: date
    notation: Notation = Notation()  # noqa: RUF009

    def folders(self, listing: Listing, source: str) -> Listing | None:
        """The files of these days, or None if the column is not one of the partition folders."""
        if (key := find_names([self.column], list(listing.files[0].partition)).get(self.column)) is None:
            return None
        values = [file.partition[key] for file in listing.files]
        if files := list(compress(listing.files, self.among(key, values) or [])):
            return Listing(files, listing.base)
        days = read_days(pa.array(values, pa.string()), key, self.notation)
        found = [EPOCH + timedelta(day) for day in days[~np.isnan(days)]]
        raise UserError(self._no_rows(source, f"Its days run from {min(found)} to {max(found)}. " if found else ""))

    def among(self, key: str, values: list[str | None]) -> list[bool] | None:
        """Which values of a partition column are these days. None if it is another column."""
        if not find_names([self.column], [key]):
            return None
        days = read_days(pa.array(values, pa.string()), key, self.notation)
        return ((days >= (self.first - EPOCH).days) & (days <= (self.last - EPOCH).days)).tolist()

    def without_other_days(self, frame: DataFrame) -> DataFrame:
        """Iceberg skips no partition by a pattern, as `may_hold` has for text, so name five years' other days."""
        [name] = match_names([self.column], frame.columns, "window.column names")
        if not isinstance(frame.schema[name].dataType, T.StringType):
            return frame
        steps = [timedelta(step) for step in range(1, 5 * 366)]
        others = [day for step in steps for day in (self.first - step, self.last + step)]
        spellings = ", ".join(f"'{day}', '{day:%Y%m%d}'" for day in others)
        return frame.where(f"{quoted(name)} NOT IN ({spellings})")

    def rows(self, table: Table, source: str) -> Table:
        [name] = match_names([self.column], table.columns, "window.column names")
        if table.decode is None and name in table.schema.names:
            table = replace(table, source=table.source.where(self.may_hold(name, table.types[name])))
        days = [self.first + timedelta(number) for number in range((self.last - self.first).days + 1)]
        return replace(on_days(table, name, days, self.notation), no_rows=self._no_rows(source))

    def may_hold(self, name: str, type: T.DataType) -> SparkColumn:
        """Rules out the usual spellings of other days, so that Spark can skip their partitions and row groups."""
        column, ends = F.col(quoted(name)), (self.first, self.last + timedelta(1))

        def within(low: object, high: object) -> SparkColumn:
            return (column >= F.lit(low)) & (column < F.lit(high))

        compact = [f"{day:%Y%m%d}" for day in ends]
        if isinstance(type, T.DateType):
            return within(*ends)
        if isinstance(type, T.TimestampType | T.TimestampNTZType):
            literal = "TIMESTAMP_LTZ'{} 00:00:00Z'" if isinstance(type, T.TimestampType) else "TIMESTAMP_NTZ'{}'"
            return within(*(F.expr(literal.format(day)) for day in ends))
        if isinstance(type, T.IntegralType):
            counted = within(*((day - EPOCH).days for day in ends))
            return counted | within(*map(int, compact)) | within(10**5, 10**7) | (column >= 10**8)
        if isinstance(type, T.StringType):
            return within(*map(str, ends)) | within(*compact) | ~column.rlike(r"^(\d{4}-\d\d-\d\d|\d{8})$")
        return column.isNotNull()

    def _no_rows(self, source: str, hint: str = "") -> str:
        return (
            f"{source} has no rows with {self.column!r} in the window from {self.first} to {self.last}. "
            f"{hint}Check --date and window.days."
        )
