"""Folders under Spark Connect, whose client has no Hadoop file system.

Spark reads files as rows, with the server's credentials. It cannot write a named file, rename or delete, so outputs
are written from the client, to a place that both see.
"""

import os
import re
import uuid
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.spark.errors import cause_of
from gbdtlr_spark.storage.arrow_folder import ArrowFolder
from gbdtlr_spark.storage.folder import Folder, LocalFolder, failure, unfinished_name

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

GLOB_SIGN = re.compile(r"[\\*?\[\]{}]")

_PIECE_BYTES = 8_000_000  # one row must fit in one gRPC message


def is_connect(session_or_frame: object) -> bool:
    return ".connect." in type(session_or_frame).__module__


def literal(uri: str) -> str:
    """For Spark's readers, which take every path for a glob."""
    return GLOB_SIGN.sub(r"\\\g<0>", uri)


class ConnectFolder:
    """A `ReadableFolder`. Like Spark's readers, it lists no names that start with `_` or `.`."""

    def __init__(self, spark: "SparkSession", uri: str) -> None:
        self.spark, self._uri = spark, uri

    @classmethod
    def at(cls, spark: "SparkSession", path: str) -> "ConnectFolder":
        """Only the server knows what a plain path means, and it says so when a file is missing."""
        absent, found = uuid.uuid4().hex, None
        try:
            spark.read.text(f"{literal(path.rstrip('/'))}/{absent}").schema  # noqa: B018
        except Exception as error:
            if not (found := re.search(rf"Path does not exist: (.*)/{absent}", str(error))):
                raise failure("open", path, cause_of(error)) from error
        return cls(spark, re.sub(r"\\(.)", r"\1", found[1]) if found else path)

    def __str__(self) -> str:
        return self._uri

    def __truediv__(self, name: str) -> "ConnectFolder":
        return ConnectFolder(self.spark, f"{self._uri.rstrip('/')}/{name}")

    def exists(self) -> bool:
        return self._files(literal(self._uri), deep=False) is not None

    def matches(self) -> list[str]:
        """What the path matches as a glob."""
        files, depth = self._files(self._uri), _plain(self._uri).count("/")
        uris = [] if files is None else [_plain(unquote(uri)) for uri in files.inputFiles()]
        return sorted({"/".join(uri.split("/")[: depth + 1]) for uri in uris})

    def names(self) -> list[str]:
        files, start = self._files(literal(self._uri)), len(_plain(self._uri)) + 1
        uris = [] if files is None else files.inputFiles()
        return sorted({_plain(unquote(uri))[start:].partition("/")[0] for uri in uris} - {""})

    def read(self, name: str) -> bytes:
        file = self._files(literal(str(self / name)))
        starts = f"sequence(1, int(length) + 1, {_PIECE_BYTES})"
        cut = f"posexplode(transform({starts}, at -> substring(content, at, {_PIECE_BYTES})))"
        if file is None or not (pieces := file.selectExpr(cut).collect()):
            raise FileNotFoundError(f"{self}/{name}")
        return b"".join(piece for _, piece in sorted(pieces))

    def writable(self) -> Folder:
        """The same folder as this machine reaches it, once the server has seen a file that was written there."""
        scheme, _, path = self._uri.partition(":")
        is_mounted = scheme == "file" or self._uri.startswith("dbfs:/Volumes/")
        # The scheme stays in its name, since the server may take a plain path for one on another file system.
        folder: Folder = (
            LocalFolder(Path(os.path.realpath(path)), f"{scheme}:") if is_mounted else ArrowFolder.at(self._uri)
        )
        existed, probe = folder.exists(), unfinished_name("probe")
        folder.write(probe, b"")
        try:
            if not (self / probe).exists():
                raise UserError(
                    f"Under Spark Connect the client writes {self._uri!r}, but the server does not see what it "
                    "writes there. Choose an object store or a mounted folder that both reach."
                )
        finally:
            folder.delete(probe)
            if not existed:
                folder.remove_if_empty()
        return folder

    def _files(self, pattern: str, deep: bool = True) -> "DataFrame | None":
        try:
            files = self.spark.read.format("binaryFile").option("recursiveFileLookup", deep).load(pattern)
            files.schema  # noqa: B018 - Connect looks at the path only when asked something
        except Exception as error:
            if "PATH_NOT_FOUND" in str(error):
                return None
            raise failure("read", self, cause_of(error)) from error
        return files


def _plain(uri: str) -> str:
    return uri.replace(":///", ":/", 1).rstrip("/")
