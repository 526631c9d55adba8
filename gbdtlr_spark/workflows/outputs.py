"""Scores as a folder of Parquet files."""

import re

from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.scoring.parquet import write_parquet
from gbdtlr_spark.scoring.scored_table import VERSION, ScoredTable
from gbdtlr_spark.spark.connect_files import literal
from gbdtlr_spark.spark.files import open_output
from gbdtlr_spark.storage.folder import Folder, failure
from gbdtlr_spark.storage.format import json_bytes
from gbdtlr_spark.storage.writer import Kind, Writer

_SUCCESS = "_SUCCESS"
_OWN_PART = re.compile(r"part-.+\.gbdtlr\.parquet")
_NO_ROOM = re.compile(
    r"No space left on device|Disk quota exceeded|File too large|Read-only file system|\w+QuotaExceededException.*"
)


def _proven(folder: Folder, names: set[str]) -> set[str]:
    parts = set(filter(_OWN_PART.fullmatch, names))
    return parts and parts | names & {_SUCCESS}


SCORES = Kind("a folder of scores", re.compile(f"{_OWN_PART.pattern}|{_SUCCESS}"), _SUCCESS, _proven)


def scores_writer(spark: SparkSession, output: str, overwrite: bool) -> Writer:
    return Writer(open_output(spark, output), SCORES, overwrite)


def write_scores(writer: Writer, scored: ScoredTable, version: str | None = None) -> None:
    """The model's `version` goes into the marker, as JSON."""

    def add(staging: Folder) -> dict[str, str]:
        try:
            write_parquet(scored, str(staging / "rows"))
        except Exception as error:
            if cause := _NO_ROOM.search(str(error)):
                raise failure("write", writer.folder, cause[0]) from error
            raise
        parts = [name for name in (staging / "rows").names() if name.startswith("part-")]
        staged = _rows_in(scored, staging / "rows") if parts else 0
        if not parts or staged != scored.rows:
            raise UserError(
                f"{scored.rows:,} rows were scored, but the files that reached {str(writer.folder)!r} hold {staged:,}, "
                "so it was left as it was. Choose an output that the driver and all executors share, such as HDFS or "
                "an object store."
            )
        if not staged and any(map(_OWN_PART.fullmatch, writer.folder.names())):
            raise nothing_to_replace_with(str(writer.folder))
        staging.write(_SUCCESS, json_bytes({VERSION: version}) if version else b"")
        return {_SUCCESS: _SUCCESS} | {f"{name.rpartition('.')[0]}.gbdtlr.parquet": f"rows/{name}" for name in parts}

    writer.write({}, add)


def nothing_to_replace_with(output: str) -> UserError:
    return UserError(
        f"The input has no rows, so the scores in {output!r} were left as they were. Check the input, or delete them."
    )


def _rows_in(scored: ScoredTable, folder: Folder) -> int:
    """By the files' footers, which the executors read. A file that one of them cannot read counts as empty."""
    reader = scored.spark.read.schema("unread int").options(ignoreMissingFiles=True, ignoreCorruptFiles=True)
    return reader.parquet(literal(str(folder))).count()
