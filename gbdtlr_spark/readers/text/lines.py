"""Text files as runs of numbered lines, in Arrow arrays on the executors."""

import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.pieces import runs
from gbdtlr_spark.readers.sources import Listing, path_of
from gbdtlr_spark.readers.text.dialect import wrong_encoding
from gbdtlr_spark.readers.text.long_lines import MAX_LINE_BYTES, line_too_long
from gbdtlr_spark.spark.connect_files import is_connect
from gbdtlr_spark.spark.frames import in_few_tasks

_NEVER_REACHED = str(2**40)


@dataclass(frozen=True)
class Lines:
    """Lines of one file. Their numbers are 0 past the file's first split, where no task knows them."""

    path: str
    text: pa.Array
    numbers: np.ndarray
    offset: int = 0  # of their split

    def __len__(self) -> int:
        return len(self.text)

    def where(self, keep: np.ndarray) -> "Lines":
        return self if keep.all() else replace(self, text=pc.filter(self.text, keep), numbers=self.numbers[keep])

    def refusal(self, row: int, problem: str) -> UserError:
        text = self.text[row].as_py()
        shown = text if len(text) <= 120 else f"{text[:120]}..."
        return UserError(f"{place(self.path, self.numbers[row])}: the line {shown!r} {problem}")


def place(path: str, number: int) -> str:
    return f"{path}, line {number:,}" if number else path


def line_frame(spark: SparkSession, listing: Listing, encoding: str = "utf-8", *, split: bool = True) -> DataFrame:
    """The files' lines as bytes, each with its file and the start of its split."""
    whole = _has_wide_units(encoding)
    if split:
        frame = spark.read.text(listing.paths(), wholetext=whole, recursiveFileLookup=True)
        return in_few_tasks(frame, "cast(value as binary)", "_metadata.file_path", "_metadata.file_block_start")
    if is_connect(spark):
        files = spark.read.text(listing.paths(), wholetext=True, recursiveFileLookup=True)
        # Latin-1 has a letter for each byte, so bytes of any encoding survive being split as text.
        text = r"regexp_replace(decode(binary(value), 'ISO-8859-1'), r'^\xEF\xBB\xBF|(\r\n|\r|\n)\z', '')"
        lines = rf"explode(transform(split({text}, r'\r\n|\r|\n'), line -> encode(line, 'ISO-8859-1')))"
        return files.selectExpr("binary(value)" if whole else lines, "_metadata.file_path", "0L")
    # A scan is split by the settings of the session that made it, and the caller's must stay as they are.
    side = spark._jsparkSession.cloneSession()
    for key in ("maxPartitionBytes", "openCostInBytes"):
        side.conf().set(f"spark.sql.files.{key}", _NEVER_REACHED)
    paths = spark._jvm.PythonUtils.toSeq(listing.paths())  # type: ignore[union-attr]
    reader = side.read().option("wholetext", whole).option("recursiveFileLookup", True)
    frame = DataFrame(reader.text(paths), spark)
    view = f"gbdtlr_{uuid.uuid4().hex}"
    frame.selectExpr("cast(value as binary)", "_metadata.file_path", "0L").createGlobalTempView(view)
    try:
        return spark.table(f"{spark.conf.get('spark.sql.globalTempDatabase', 'global_temp')}.{view}")
    finally:
        spark.catalog.dropGlobalTempView(view)


def numbered_lines(batches: Iterable[pa.RecordBatch], encoding: str = "utf-8") -> Iterator[Lines]:
    """Decode one task's batches of `line_frame`."""
    current, seen = None, 0
    for batch in batches:
        raw, uris, offsets = batch.columns
        for start, length in runs(uris, offsets):
            split = path, offset = path_of(uris[start].as_py()), offsets[start].as_py()
            if split != current:
                current, seen = split, 0
            text = _decoded(raw.slice(start, length), encoding, path, 0 if offset else seen + 1)
            numbers = np.zeros(len(text), np.int64) if offset else np.arange(seen, seen + len(text)) + 1
            seen += len(text)
            yield Lines(path, text, numbers, offset)


def joined(lines: pa.Array) -> pa.Buffer:
    """The lines as one buffer, each with its line end."""
    ended = pc.binary_join_element_wise(lines.cast(pa.binary()), b"", b"\n")
    return ended.buffers()[2][: pc.sum(pc.binary_length(ended)).as_py()]


def _has_wide_units(encoding: str) -> bool:
    """Hadoop cannot find the line ends of UTF-16, so such a file is read whole."""
    return b"\0" in "\n".encode(encoding)


def _decoded(raw: pa.Array, encoding: str, path: str, first_number: int) -> pa.Array:
    wide = _has_wide_units(encoding)
    if not wide and pc.max(pc.binary_length(raw)).as_py() > MAX_LINE_BYTES:
        raise line_too_long(path)
    content = raw[0].as_py() if wide else joined(raw).to_pybytes()[:-1]
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        number = first_number and first_number + content.count(b"\n", 0, error.start)
        near = content[max(error.start - 20, 0) : error.end + 20]
        raise wrong_encoding(f"{place(path, number)}, near {near!r},", encoding) from None
    if encoding == "utf-8":
        return raw.cast(pa.string())
    return pc.split_pattern_regex(pa.array([text.removeprefix("\ufeff")]), r"\r\n|\r|\n").flatten()
