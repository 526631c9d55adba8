"""Reading CSV and its relatives."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.features.columns import name_key
from gbdtlr_spark.spark.reading.conversion import Table, Text, notation_of, text_schema, typed
from gbdtlr_spark.spark.reading.heads import Heads
from gbdtlr_spark.spark.reading.inference import Purpose
from gbdtlr_spark.spark.reading.layout import Layout, aligned, find_layout
from gbdtlr_spark.spark.reading.lines import line_frame
from gbdtlr_spark.spark.reading.records import DelimitedParser, RowsSpanLines
from gbdtlr_spark.spark.reading.sources import File, Listing


def read_delimited(spark: SparkSession, source: str, listing: Listing, purpose: Purpose) -> Table:
    options = purpose.config.input
    layouts = _layouts(Heads(spark), listing.files, purpose)
    if not layouts:
        raise UserError(f"The input {source!r} has no rows.")
    names = next(iter(layouts.values())).names
    # Without a label, `,,,` may be a row to score whose values are all missing.
    unlabelled = name_key(purpose.config.data.label or "") not in map(name_key, names)
    keeps_empty_rows = unlabelled and purpose.expected is not None

    def read(whole_files: bool) -> Table:
        frame = line_frame(spark, listing, options.encoding, split=not whole_files)
        parser = DelimitedParser(layouts, options.encoding, options.quoting, whole_files, keeps_empty_rows)
        text = Text(source, frame, parser, text_schema(names)).with_partitions(listing.files)
        return typed(text, purpose, notation_of(purpose, delimited=True))

    try:
        return read(whole_files=False)
    except RowsSpanLines:
        return read(whole_files=True)


def _layouts(heads: Heads, files: Sequence[File], purpose: Purpose) -> dict[str, Layout]:
    """Each file's layout by its path, with the names spelled as in the first."""
    options, known = purpose.config.input, purpose.known_keys()
    optional = None if purpose.expected is None else purpose.config.data.label
    layouts: dict[str, Layout] = {}
    previous: Layout | None = None
    for file in files:
        if previous and previous.has_header:  # most files begin like the last, which a few bytes show
            top = "\n".join(previous.top).encode(options.encoding)
            if heads.read(file, len(top) + 1) in (top + b"\n", top + b"\r"):
                layouts[file.path] = previous
                continue
        if layout := find_layout(heads.read(file), file.path, options, known, optional):
            first_path, first = next(iter(layouts.items()), (file.path, layout))
            names = aligned(layout.names, file.path, first.names, first_path)
            layouts[file.path] = previous = replace(layout, names=names)
    return layouts
