"""The files behind a path, a folder or a glob, and the `key=value` folders that they lie in."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import compress
from urllib.parse import unquote, urlsplit

from pyspark.errors import PythonException
from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.readers.catalog import TABLE_NAME, is_catalog_table, table_details, table_format
from gbdtlr_spark.spark.connect_files import GLOB_SIGN, is_connect, literal
from gbdtlr_spark.spark.errors import cause_of, is_from_spark
from gbdtlr_spark.spark.files import places_read, real_place, spark_folder
from gbdtlr_spark.storage.folder import ReadableFolder
from gbdtlr_spark.storage.writer import MARKER
from gbdtlr_spark.values.columns import name_key
from gbdtlr_spark.values.nested import MAX_DEPTH

_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
_NO_METASTORE = " If it is a Hive table, put hive-site.xml in Spark's conf folder."

# Which values of a partition column to read; None if it is not the column that decides.
Choice = Callable[[str, list[str | None]], list[bool] | None]


@dataclass(frozen=True)
class File:
    """`path` has no scheme, and names the file in messages. `partition` holds its folders' values."""

    uri: str
    path: str
    partition: dict[str, str | None]


@dataclass(frozen=True)
class Listing:
    """`base` is the folder above the partition folders. `pattern` stands for all the files, if it is set."""

    files: Sequence[File]
    base: str
    pattern: str | None = None

    def paths(self) -> list[str]:
        """What to give a Spark reader, which takes each path for a glob."""
        return [self.pattern] if self.pattern else [literal(file.uri) for file in self.files]


def path_of(uri: str) -> str:
    """The plain path in a URI as Spark reports it."""
    return unquote(urlsplit(uri).path)


def is_mounted(spark: SparkSession, listing: Listing) -> bool:
    """Whether Python, on the driver and in the workers, can open the files by their paths, as the JVM does."""
    return not is_connect(spark) and listing.files[0].uri.startswith("file:")


def list_files(spark: SparkSession, source: str, wanted: Collection[str], choose: Choice | None = None) -> Listing:
    """List the data files at any depth. Partition folders that `choose` rules out may be left unlisted.

    Folders such as `day=2024-01-31` give columns. Those that `source` itself spells out do so only
    when `wanted` (name keys) asks for them, as when one day of a table is scored.
    """
    folder = spark_folder(spark, source)
    root = str(folder)
    if folder.exists():
        pattern = literal(root)
        chosen = _chosen_folders(folder, choose) if choose and not is_connect(spark) else None
    elif folder.matches():
        pattern, root, chosen = root, GLOB_SIGN.split(root)[0].rpartition("/")[0], None
    else:
        is_in_memory = spark.conf.get("spark.sql.catalogImplementation", "in-memory") == "in-memory"
        hint = _NO_METASTORE if is_in_memory and TABLE_NAME.fullmatch(source) else ""
        raise UserError(f"The input {source!r} does not exist: no file, folder or table has that name.{hint}")
    with explained(source):
        reader = spark.read.option("recursiveFileLookup", True)
        uris = reader.text([*map(literal, chosen)] if chosen else pattern).inputFiles()
    if not uris:
        raise UserError(
            f"The input {source!r} holds no data files. Spark skips names that start with '_' or '.'; "
            "rename such a file to read it."
        )
    above = _folders_above(spark, uris)
    _refuse_tables(source, uris, above)
    committed = _committed(spark, source, uris, above)
    is_whole, uris = not chosen and committed is uris, committed
    steps = root.split("/")
    asked = (n for n, step in enumerate(steps) if "=" in step and name_key(step.split("=")[0]) in wanted)
    base = "/".join(steps[: next(asked, len(steps))])
    depth = re.sub(r"^[^/]*(//[^/]*)?", "", base).count("/")
    files = [_file(uri, depth) for uri in sorted(uris, key=_natural_order)]
    for file in files:
        if list(file.partition) != list(files[0].partition):
            raise UserError(
                f"{file.path} is partitioned by [{listing(file.partition)}], but {files[0].path} by "
                f"[{listing(files[0].partition)}]. Move one of them, or choose files with a glob."
            )
    # Spark itself goes down into partition folders only.
    regular = all(len(file.path.split("/")[depth + 1 : -1]) == len(file.partition) for file in files)
    return Listing(files, base, pattern if regular and is_whole else None)


def _chosen_folders(folder: ReadableFolder, choose: Choice) -> list[str] | None:
    """Go down the partition folders as far as the deciding column. None if the layout has no such level."""
    names = []
    with suppress(UserError):  # it is a file
        names = [name for name in folder.names() if "=" in name or not name.startswith((".", "_"))]
    if not names or not all("=" in name for name in names) or len({_pair(name)[0] for name in names}) > 1:
        return None
    if (kept := choose(_pair(names[0])[0], [_pair(name)[1] for name in names])) is not None:
        return [str(folder / name) for name in compress(names, kept)]
    chosen = []
    for name in names:
        if (inner := _chosen_folders(folder / name, choose)) is None:
            return None
        chosen += inner
    return chosen


def _folders_above(spark: SparkSession, uris: Sequence[str]) -> list[ReadableFolder]:
    """Those that may hold a log of the files. No table begins at a partition folder."""
    places = map(real_place, {unquote(uri).rpartition("/")[0] for uri in uris})
    above = {place[: slash.end()] for place in places for slash in re.finditer(r"(?<![:/])/", place)}
    return [spark_folder(spark, folder) for folder in sorted(above) if "=" not in folder.split("/")[-2]]


def _refuse_tables(source: str, uris: Sequence[str], above: Sequence[ReadableFolder]) -> None:
    if marker := next((uri for uri in uris if MARKER.fullmatch(uri.rpartition("/")[2])), None):
        raise UserError(f"{path_of(marker)} shows that a job has not finished writing. Wait for it, or run it again.")
    for folder in above:
        if kind := table_format(folder):
            raise UserError(
                f"{source!r} holds files of the {kind} table {str(folder).rstrip('/')!r}, among them deleted rows. "
                "Give that folder or the table's name as the input, and choose days with --date."
            )


def _committed(spark: SparkSession, source: str, uris: list[str], above: Sequence[ReadableFolder]) -> list[str]:
    """Without what a stream's failed batches have left. Spark reads a stream's log only if it is given that folder."""
    for folder in above:
        with suppress(UserError):  # a folder above the input may be closed to this user
            if (folder / "_spark_metadata").exists():
                root = real_place(str(folder))
                logged = {uri.rpartition("/")[2] for uri in spark.read.text(literal(str(folder))).inputFiles()}
                uris = [
                    u for u in uris if u.rpartition("/")[2] in logged or not real_place(unquote(u)).startswith(root)
                ]
    if not uris:
        raise UserError(f"The stream that writes {source!r} has committed none of its files. Wait for its next batch.")
    return uris


def overlaps_input(spark: SparkSession, source: str, output: str) -> bool:
    """Whether `output` is the input, contains it or lies inside it."""
    if not is_catalog_table(spark, source):
        folder = spark_folder(spark, source)
        uris = [str(folder), *([] if folder.exists() else folder.matches())]
    elif location := table_details(spark, source).get("Location"):
        uris = [str(spark_folder(spark, location))]
    else:  # a view
        uris = [*{re.sub(r"(/[^/]+=[^/]*)*/[^/]*$", "", unquote(uri)) for uri in spark.table(source).inputFiles()}]
    target, roots = real_place(str(spark_folder(spark, output))), (root for uri in uris for root in places_read(uri))
    return any(root.startswith(target) or target.startswith(root) for root in roots)


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn Spark's complaint about a path, a schema or a damaged file into one line."""
    try:
        yield
    except PythonException:
        raise
    except RecursionError:
        raise UserError(
            f"{name} is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it."
        ) from None
    except Exception as error:
        if not is_from_spark(error) or re.search("OutOfMemoryError|ExecutorLostFailure", str(error)):
            raise
        raise UserError(
            f"Cannot read {name}: {cause_of(error)}. Check that the files are complete, readable and all of one format."
        ) from error


def _natural_order(uri: str) -> tuple[list[str | int], str]:
    """`day2` comes before `day10`."""
    parts = re.split(r"([0-9]+)", unquote(uri))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], uri


def _file(uri: str, depth: int) -> File:
    path = path_of(uri)
    return File(unquote(uri), path, dict(_pair(step) for step in path.split("/")[depth + 1 : -1] if "=" in step))


def _pair(name: str) -> tuple[str, str | None]:
    key, _, value = name.partition("=")
    return unquote(key), None if value == _NULL_FOLDER else unquote(value)
