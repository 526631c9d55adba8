"""The session, file systems and cached partitions: all that differs between ways of running Spark."""

from gbdtlr_spark.spark.workers import freeze_imports_in_workers

freeze_imports_in_workers()  # here, since every task imports this package
