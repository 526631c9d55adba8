"""What a stream reads: a folder, a table or a Kafka topic, each from where a model's stored progress says."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers import Table, read_table
from gbdtlr_spark.readers.catalog import is_catalog_table, open_table, table_details
from gbdtlr_spark.readers.text.inference import ReadOptions
from gbdtlr_spark.readers.text.records_apart import Records, file_records, json_records
from gbdtlr_spark.spark.connect_files import literal
from gbdtlr_spark.spark.errors import cause_of
from gbdtlr_spark.spark.files import spark_folder

Progress = dict[str, Any]  # JSON

_KAFKA = re.compile(r"kafka://([^/]+)/([\w.-]+)")
_LOGGED = ("delta", "iceberg", "hudi")
_ONE_WRITE = re.compile(r"part-\d+-([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")  # as Spark names a job's files
_FILES = "path string, modificationTime timestamp, length long, content binary"
_ANY_AGE = "36500d"


@dataclass(frozen=True)
class Request:
    """What the model needs of a source."""

    names: Sequence[str]
    reading: ReadOptions
    since: float  # seconds since 1970. What arrived earlier holds nothing new


@dataclass(frozen=True)
class Delivery:
    """Records that are judged and learned together."""

    place: str  # where they can be found again
    read: Callable[[ExitStack], Records]
    advance: Callable[[Progress], Progress]  # the progress once they are dealt with

    @property
    def name(self) -> str:
        return _key(self.place)


class Source(Protocol):
    name: str  # progress holds only for a source of the same name

    def frame(self, request: Request, progress: Progress, checkpoint: Path) -> DataFrame:
        """The streaming frame. `checkpoint` is the query's new, empty folder."""

    def deliveries(
        self, batch: DataFrame, number: int, request: Request, progress: Progress, checkpoint: Path
    ) -> Iterator[Delivery]:
        """What `progress` lacks of a micro-batch."""


def open_source(spark: SparkSession, source: str, batch_rows: int, options: Mapping[str, str]) -> Source:
    if source.startswith("kafka:"):
        if not (address := _KAFKA.fullmatch(source)):
            raise UserError(f"{source!r} names no Kafka topic. Write it as kafka://HOST:PORT/TOPIC.")
        own = {"kafka.bootstrap.servers": address[1], "subscribe": address[2], "maxOffsetsPerTrigger": str(batch_rows)}
        return _Kafka(f"the topic {address[2]}", spark, own | dict(options))
    found = open_table(spark, source)
    if found and found[1] in _LOGGED:
        return _LoggedTable(source, spark, dict(options), found[1])
    location = table_details(spark, source).get("Location") if found else source
    if not location:
        raise UserError(f"{source!r} is a view, which cannot be streamed. Give the table or the folder behind it.")
    folder = spark_folder(spark, location)
    if not (folder.exists() or folder.matches()):
        raise UserError(f"The input {source!r} does not exist. Create the folder first; it may be empty.")
    return _Folder("files", spark, literal(str(folder)) if folder.exists() else str(folder))


@dataclass
class _Folder:
    """Spark reports the new files, and the usual readers read them. Progress is the hashes of their paths."""

    name: str
    spark: SparkSession
    pattern: str

    def frame(self, request: Request, progress: Progress, checkpoint: Path) -> DataFrame:
        reader = self.spark.readStream.format("binaryFile").schema(_FILES)
        files = reader.load(self.pattern, recursiveFileLookup=True, maxFileAge=_ANY_AGE)
        return files.select("path", F.col("modificationTime").cast("double").alias("written"))

    def deliveries(
        self, batch: DataFrame, number: int, request: Request, progress: Progress, checkpoint: Path
    ) -> Iterator[Delivery]:
        """Each file is one, however the files were timed, except that those of one Spark job go together."""
        done, groups = set(progress.get("files", ())), defaultdict(list)
        for path, written in sorted(batch.collect(), key=lambda file: (file.written, file.path)):
            if written >= request.since and _key(path) not in done:
                folder, _, name = path.rpartition("/")
                groups[folder, write[1] if (write := _ONE_WRITE.match(name)) else name].append(name)
        for (folder, _), names in groups.items():
            keys = [_key(f"{folder}/{name}") for name in names]
            pattern = f"{folder}/{names[0]}" if len(names) == 1 else f"{literal(folder)}/{{{','.join(sorted(names))}}}"
            yield Delivery(pattern, partial(self._read, pattern, request), partial(_with_files, keys))

    def _read(self, pattern: str, request: Request, caches: ExitStack) -> Records:
        reading = request.reading
        try:
            table = read_table(self.spark, pattern, reading.config, expected=reading.expected, caches=caches)
        except UserError:  # one bad line is enough for that
            if records := file_records(self.spark, pattern, request.names, reading):
                return records
            raise
        return Records.of_table(table, request.names)


def _with_files(keys: list[str], progress: Progress) -> Progress:
    return {"files": [*progress.get("files", ()), *keys]}


def _key(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


@dataclass
class _Log:
    """A source with offsets. Progress is the few files of Spark's checkpoint from which it runs a batch again."""

    name: str
    spark: SparkSession
    options: dict[str, str]

    def frame(self, request: Request, progress: Progress, checkpoint: Path) -> DataFrame:
        for name, content in progress.get("checkpoint", {}).items():
            (checkpoint / name).parent.mkdir(parents=True, exist_ok=True)
            (checkpoint / name).write_bytes(content.encode("latin-1"))
        return self._frame(request)

    def deliveries(
        self, batch: DataFrame, number: int, request: Request, progress: Progress, checkpoint: Path
    ) -> Iterator[Delivery]:
        if number > progress.get("batch", -1):
            logs = [f"offsets/{number - 1}", f"commits/{number - 1}", f"offsets/{number}"]
            paths = [checkpoint / "metadata", *(checkpoint / name for name in logs), *checkpoint.glob("sources/**/*")]
            files = {
                path.relative_to(checkpoint).as_posix(): path.read_bytes().decode("latin-1")
                for path in paths
                if path.is_file() and not path.name.startswith(".")
            }
            offsets = files[f"offsets/{number}"].rpartition("\n")[2]
            after = {"batch": number, "checkpoint": files}
            yield Delivery(f"{self.name}, up to {offsets}", lambda _: self._records(batch, request), lambda _: after)

    def _frame(self, request: Request) -> DataFrame:
        raise NotImplementedError

    def _records(self, batch: DataFrame, request: Request) -> Records:
        raise NotImplementedError


class _Kafka(_Log):
    def _frame(self, request: Request) -> DataFrame:
        start = {"startingOffsets": "earliest"}
        if request.since > 0:
            start = {"startingTimestamp": f"{request.since * 1000:.0f}", "startingOffsetsByTimestampStrategy": "latest"}
        try:
            return self.spark.readStream.format("kafka").options(**start | self.options).load().select("value")
        except Exception as error:
            if "Failed to find" not in str(error):
                raise UserError(f"Cannot read {self.name}: {cause_of(error)}. Check stream.options.") from error
            scala = "2.12" if self.spark.version.startswith("3.") else "2.13"
            connector = f"org.apache.spark:spark-sql-kafka-0-10_{scala}:{self.spark.version}"
            raise UserError(
                f"Spark lacks its connector for Kafka. Add --set spark.jars.packages={connector}, or give "
                "spark-submit that with --packages."
            ) from None

    def _records(self, batch: DataFrame, request: Request) -> Records:
        return json_records(batch, self.options["subscribe"], request.names, request.reading)


@dataclass
class _LoggedTable(_Log):
    provider: str

    def _frame(self, request: Request) -> DataFrame:
        reader = self.spark.readStream.options(**self.options)
        if is_catalog_table(self.spark, self.name):
            return reader.table(self.name)
        return reader.format(self.provider).load(str(spark_folder(self.spark, self.name)))

    def _records(self, batch: DataFrame, request: Request) -> Records:
        return Records.of_table(Table.of(batch), request.names)
