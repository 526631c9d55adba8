"""From files or a catalog table to a typed DataFrame, with nothing misread in silence."""

from gbdtlr_spark.spark.reading.sources import overlaps_input
from gbdtlr_spark.spark.reading.table import Table, read_table

__all__ = ["Table", "overlaps_input", "read_table"]
