"""Reading CSV and its relatives."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.sniffer import Sniffer
from gbdtlr_spark.readers.sources import File, Listing
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.readers.text.conversion import Text, typed
from gbdtlr_spark.readers.text.dialect import Dialect, aligned, find_dialect
from gbdtlr_spark.readers.text.inference import ReadOptions
from gbdtlr_spark.readers.text.lines import line_frame
from gbdtlr_spark.readers.text.records import DelimitedParser, RowsSpanLines
from gbdtlr_spark.values.columns import name_key


def read_delimited(spark: SparkSession, source: str, listing: Listing, reading: ReadOptions) -> Table:
    options = reading.config.input
    dialects = dialects_of(Sniffer(spark), listing.files, reading)
    if not dialects:
        raise UserError(f"The input {source!r} has no rows.")
    names = tuple(dict.fromkeys(name for dialect in dialects.values() for name in dialect.names))
    # Without a label, `,,,` may be a row to score whose values are all missing.
    unlabelled = name_key(reading.config.data.label or "") not in map(name_key, names)
    keeps_empty_rows = unlabelled and reading.expected is not None

    def read(whole_files: bool) -> Table:
        frame = line_frame(spark, listing, options.encoding, split=not whole_files)
        parser = DelimitedParser(dialects, options.encoding, options.quoting, whole_files, keeps_empty_rows)
        text = Text(source, frame, parser, names).with_places(listing.files)
        return typed(text, reading, reading.notation(delimited=True))

    try:
        return read(whole_files=False)
    except RowsSpanLines:
        return read(whole_files=True)


def dialects_of(sniffer: Sniffer, files: Sequence[File], reading: ReadOptions) -> dict[str, Dialect]:
    """Each file's dialect by its path, with the names spelled as in the first."""
    options, known = reading.config.input, reading.known_keys()
    optional = None if reading.expected is None else reading.config.data.label
    dialects: dict[str, Dialect] = {}
    previous: Dialect | None = None
    for file in files:
        if previous and previous.has_header:  # most files begin like the last, which a few bytes show
            top = "\n".join(previous.top).encode(options.encoding)
            if sniffer.read(file, len(top) + 1) in (top + b"\n", top + b"\r"):
                dialects[file.path] = previous
                continue
        if dialect := find_dialect(sniffer.read(file), file.path, options, known, optional):
            first_path, first = next(iter(dialects.items()), (file.path, dialect))
            names = aligned(dialect.names, file.path, first.names, first_path, reading.can_do_without)
            dialects[file.path] = previous = replace(dialect, names=names)
    return dialects
