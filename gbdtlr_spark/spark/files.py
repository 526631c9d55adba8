"""From a path to a folder, on any file system that Spark reads. Local paths need no pyspark."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from gbdtlr_spark.spark.connect_files import ConnectFolder, is_connect
from gbdtlr_spark.spark.hadoop_files import HadoopFolder
from gbdtlr_spark.storage.folder import Folder, LocalFolder, ReadableFolder, local_folder, local_path

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def spark_folder(spark: "SparkSession", path: str | os.PathLike[str]) -> HadoopFolder | ConnectFolder:
    """The path as Spark's readers take it, as a whole URI. A plain path is on Spark's default file system."""
    uri = os.fspath(path)
    if (local := local_path(uri)) is not None:
        uri = f"file:{local.absolute()}" if uri.startswith("file:") else str(local)
    return ConnectFolder.at(spark, uri) if is_connect(spark) else HadoopFolder(spark, uri)


def open_folder(spark: "SparkSession | None", path: str | os.PathLike[str]) -> ReadableFolder:
    """For reading. Without Spark, the path must be local."""
    return spark_folder(spark, path) if spark and is_connect(spark) else open_output(spark, path)


def open_output(spark: "SparkSession | None", path: str | os.PathLike[str]) -> Folder:
    """For reading and writing. Links on the local disk are resolved."""
    if spark is None:
        return local_folder(path)
    folder = spark_folder(spark, path)
    if isinstance(folder, ConnectFolder):
        return folder.writable()
    if not str(folder).startswith("file:"):
        return folder
    scheme = "" if str(spark_folder(spark, "/")).startswith("file:") else "file:"
    return LocalFolder(Path(real_place(str(folder)).removeprefix("file:")), scheme)


def hadoop_setting(spark: "SparkSession", key: str) -> str | None:
    """As Spark's readers and writers get it: from the session, the context or Hadoop's own files."""
    if not is_connect(spark):
        return spark._jsparkSession.sessionState().newHadoopConf().get(key)
    [[_, value]] = spark.sql(f"SET {key}").collect()
    return None if value == "<undefined>" else value


def encrypts_parquet(spark: "SparkSession") -> bool:
    """Then only Spark's own reader and writer have the keys."""
    return bool(hadoop_setting(spark, "parquet.crypto.factory.class"))


def real_place(uri: str) -> str:
    """One spelling for each place, which starts with the spelling of every folder above it."""
    if uri.startswith("file:"):
        uri = "file:" + os.path.realpath("/" + uri.removeprefix("file:").lstrip("/"))
    return f"{uri.rstrip('/')}/"


def places_read(uri: str) -> Iterator[str]:
    """The URI's own place, and those that the links inside it lead to."""
    yield (place := real_place(uri))
    if place.startswith("file:"):
        for parent, folders, files in os.walk(place.removeprefix("file:"), followlinks=True):
            links = filter(os.path.islink, (os.path.join(parent, name) for name in folders + files))
            yield from (real_place(f"file:{link}") for link in links)
