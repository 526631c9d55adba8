"""The first and last bytes of a file, and the format that they show."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.sources import File, explained
from gbdtlr_spark.spark.connect_files import is_connect, literal

Format = Literal["parquet", "orc", "json", "libsvm", "delimited"]

HEAD_BYTES = 512 * 1024

_FOREIGN = {
    b"PK\x03\x04": "is a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "is an Excel workbook. Save the sheet as CSV",
    b"\x1f\x8b": "is compressed with gzip, which Spark knows only by the name. End the name with '.gz'",
    b"\xfd7zXZ": "is compressed with xz. Unpack it, or use gzip",
    b"Obj\x01": "is an Avro file. Convert it to Parquet, or register it as a catalog table",
    b"ARROW1": "is an Arrow file. Convert it to Parquet",
}
_LIBSVM_LINE = re.compile(rb"[^\s,;|:]+([ \t]+\w+:[-+.\w]+(:[-+.\w]+)?)*\s*(#.*)?")


class Sniffer:
    """Reads the ends of files that share a file system."""

    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        if not is_connect(spark):
            self._apache: Any = spark._jvm.org.apache  # type: ignore[union-attr]
            self._conf = spark._jsparkSession.sessionState().newHadoopConf()
            self._path = self._apache.hadoop.fs.Path
            self._codecs = self._apache.hadoop.io.compress.CompressionCodecFactory(self._conf)
            self._bounded = self._apache.commons.io.input.BoundedInputStream
            self._to_bytes = self._apache.commons.io.IOUtils.toByteArray

    def read(self, file: File, size: int = HEAD_BYTES, *, unpack: bool = True) -> bytes:
        with explained(file.path):
            if is_connect(self._spark):
                return self._first_lines(file, size)
            path = self._path(file.uri)
            stream = path.getFileSystem(self._conf).open(path)
            try:
                if unpack and (codec := self._codecs.getCodec(path)):
                    stream = codec.createInputStream(stream)
                return bytes(self._to_bytes(self._bounded(stream, size)))
            finally:
                stream.close()

    def tail(self, file: File, size: int) -> bytes:
        with explained(file.path):
            if is_connect(self._spark):
                return self._last_lines(file, size)
            path = self._path(file.uri)
            system = path.getFileSystem(self._conf)
            start, stream = max(0, system.getFileStatus(path).getLen() - size), system.open(path)
            try:
                stream.seek(start)
                return bytes(self._to_bytes(stream))
            finally:
                stream.close()

    def _last_lines(self, file: File, size: int) -> bytes:
        """Spark's reader of binary files would hold the whole file in memory."""
        lines, count = self._spark.read.text(literal(file.uri), lineSep="\n").selectExpr("binary(value)"), 256
        while True:
            rows = lines.tail(count)
            tail = b"\n".join(row[0] for row in rows)
            if len(rows) < count or len(tail) >= size:
                return tail[-size:]
            count = 2 * count * size // len(tail)

    def _first_lines(self, file: File, size: int) -> bytes:
        """Spark's text reader is the only one that stops early. Cut at one byte alone, it keeps all the others."""
        lines, count = self._spark.read.text(literal(file.uri), lineSep="\n"), 16
        while True:
            rows = lines.selectExpr(f"substring(binary(value), 1, {size})").take(count)
            head = b"\n".join(row[0] for row in rows)
            if len(rows) < count or len(head) >= size:
                return head[:size]
            count = 2 * count * size // len(head)

    def format(self, files: Sequence[File]) -> Format:
        """The format of the first file that holds anything. Names say too little: `a9a.train`, `part-0`."""
        for file in files:
            magic = self.read(file, 16, unpack=False)
            if magic.startswith(b"PAR1") or re.match(rb"PARE.*[\x00-\x08]", magic, re.DOTALL):
                return "parquet"
            if magic.startswith(b"ORC") and re.search(rb"[\x00-\x08\x0e-\x1f]", magic):
                return "orc"
            if magic and (head := self.read(file, 64 * 1024)).strip():
                return text_format(head, file.path)
        raise UserError(f"The input is empty: there is nothing in {files[0].path}.")


def text_format(head: bytes, path: str) -> Format:
    for magic, problem in _FOREIGN.items():
        if head.startswith(magic):
            raise UserError(f"{path} {problem}.")
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if re.match(rb'\{\s*["}]', head):
        return "json"
    if re.match(rb"\[\s*[{\]]", head):
        raise UserError(f"{path} is one JSON array. Write JSON Lines, one object a line: jq -c '.[]' does that.")
    lines = [line for line in head.splitlines()[:20] if line.strip() and not line.startswith(b"#")]
    whole_lines = lines[:-1] or lines  # the head may end within a line
    pairs = any(re.match(rb"\S+[ \t]+\w+:", line) for line in lines)
    first_is_row = bool(lines) and (b":" in lines[0] or re.fullmatch(rb"[-+.\d\s]+", lines[0]))
    if pairs and first_is_row and _LIBSVM_LINE.fullmatch(whole_lines[0].rstrip(b":")):
        return "libsvm"
    return "delimited"
