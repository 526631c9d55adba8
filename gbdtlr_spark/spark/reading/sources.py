"""The files behind a path, a folder or a glob."""

from pyspark.sql import SparkSession

from gbdtlr_spark.spark.files import HadoopFolder


def overlaps_input(spark: SparkSession, source: str, output: str) -> bool:
    """Whether `output` is the input, contains it or lies inside it."""
    folder = HadoopFolder(spark, source)
    target = f"{HadoopFolder(spark, output).path.toString()}/"
    roots = [f"{status.getPath().toString()}/" for status in folder.fs.globStatus(folder.path) or []]
    return any(root.startswith(target) or target.startswith(root) for root in roots)
