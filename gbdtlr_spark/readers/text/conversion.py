"""Giving text columns their types: survey all rows once, choose, and convert as the rows are used."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.pieces import PIECE, FilePieces
from gbdtlr_spark.readers.sources import File, explained
from gbdtlr_spark.readers.table import Batches, Table
from gbdtlr_spark.readers.text.dialect import UNNAMED
from gbdtlr_spark.readers.text.inference import Conversion, ReadOptions
from gbdtlr_spark.readers.text.survey import Parser, Survey, TextBatch, enlarged, survey_text, with_names
from gbdtlr_spark.values.columns import MANY_ROWS, MAX_COLUMNS, Column, find_names, name_key
from gbdtlr_spark.values.converter import convert
from gbdtlr_spark.values.dates import read_times
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.text import dictionary_encoded

log = logging.getLogger(__name__)

_SPARK_TYPES = {
    "text": T.StringType(),
    "id": T.StringType(),
    "long": T.LongType(),
    "double": T.DoubleType(),
    "boolean": T.BooleanType(),
    "date": T.DateType(),
    "timestamp": T.TimestampType(),
}


@dataclass(frozen=True)
class Text:
    """Rows that `parse` finds in the batches of `frame`. `names` are the columns that are known before reading."""

    source: str
    frame: DataFrame
    parse: Parser
    names: Sequence[str] = ()
    may_lack: Sequence[str] = ()  # columns that are missing, and not absent, if a few rows all lack them

    def with_places(self, files: Sequence[File]) -> "Text":
        """Add each row's piece, and the columns that the files' folders give, unless the files have them too."""
        own = {name_key(name) for name in self.names}
        keys = [key for key in files[0].partition if name_key(key) not in own]
        pieces = FilePieces(files)
        partitions, inner = {file.path: file.partition for file in files}, self.parse

        def parse(batches: Batches) -> Iterator[TextBatch]:
            for text in inner(batches):
                values, rows = partitions[text.path], len(text.numbers)
                added = {key: pa.repeat(pa.scalar(values[key], pa.string()), rows) for key in keys}
                yield replace(
                    text, columns={**added, **text.columns, PIECE: pieces.column(text.path, text.offset, rows)}
                )

        return replace(self, parse=parse, names=[*self.names, *keys])


def typed(text: Text, reading: ReadOptions, notation: Notation) -> Table:
    skipped = {name for name, role in reading.roles(text.names).items() if role in ("text", "id")}
    with explained(text.source):
        survey, kept = survey_text(text.frame, text.parse, skipped, notation, reading.caches)
    conversions = choose_conversions(text, survey, reading)
    schema = T.StructType([T.StructField(name, _SPARK_TYPES[each.type]) for name, each in conversions.items()])
    orders = {name: each.date_order for name, each in conversions.items() if each.date_order}
    if kept:
        kept = kept.map(partial(map, partial(typed_batch, conversions, notation, [*schema.names, PIECE])))
    return Table(schema, text.frame, partial(_decode, text.parse, conversions, notation), orders, kept)


def choose_conversions(text: Text, survey: Survey, reading: ReadOptions) -> dict[str, Conversion]:
    """Choose every column's conversion, and report the first few problems together."""
    found = set(survey.profiles) - set(text.names)
    parents = {name.rpartition(".")[0] for name in found}  # JSON objects, which are null in all of some batch
    names = [*sorted(name for name in found if survey.profiles[name] or name not in parents), *text.names]
    absent = [name for name in text.may_lack if not find_names([name], names)]
    # A null object stands for its fields.
    names += [name for name in absent if survey.rows < MANY_ROWS or name.rpartition(".")[0] in found]
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{text.source} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer.")
    if not survey.rows and reading.expected is None:
        raise UserError(f"The input {text.source!r} has no rows.")
    conversions, problems = {}, []
    for name, role in reading.roles(names).items():
        if role == "infer" and UNNAMED.fullmatch(name):
            if not survey.profiles.get(name):
                continue  # what a delimiter at the end of each line leaves
            if name == "_c0" and "_c1" not in names:
                log.info("The first column has no name, as pandas' index has none, so it is left out.")
                continue
            log.warning("A column without a name is read as %r; data.exclude leaves it out.", name)
        try:
            conversions[name] = reading.conversion(name, role, survey.profiles.get(name, {}))
        except UserError as problem:
            problems.append(str(problem))
    if problems:
        rest = [f"{len(problems) - 3:,} more columns have such problems."] if len(problems) > 3 else []
        raise UserError("\n".join(problems[:3] + rest))
    return conversions


def _decode(
    parse: Parser, conversions: Mapping[str, Conversion], notation: Notation, names: Sequence[str], batches: Batches
) -> Batches:
    for texts in enlarged(parse(batches)):
        yield typed_batch(conversions, notation, names, TextBatch.joined(texts))


def typed_batch(
    conversions: Mapping[str, Conversion], notation: Notation, names: Sequence[str], batch: pa.RecordBatch
) -> pa.RecordBatch:
    columns = with_names(dict(zip(batch.schema.names, batch.columns, strict=True)), names, len(batch)).columns
    arrays = [
        column if name == PIECE else typed_array(column, name, conversions[name], notation)
        for column, name in zip(columns, names, strict=True)
    ]
    return pa.record_batch(arrays, names)


def typed_array(text: pa.Array, name: str, conversion: Conversion, notation: Notation) -> pa.Array:
    """The converter reads numbers, booleans and times. Text, and whole numbers, only lose their padding."""
    type, coded = conversion.type, dictionary_encoded(text)
    if type in ("text", "id", "long"):
        values = pc.utf8_trim_whitespace(coded.dictionary)
        values = pc.if_else(pc.equal(values, "") if type == "text" else notation.is_missing(values), None, values)
        if type == "long":
            digits = pc.replace_substring_regex(notation.plain_numbers(values), r"^\+|\.0*$", "")
            return digits.cast(pa.int64()).take(coded.indices)
        again = values.dictionary_encode()  # trimming may have made two values one
        return pa.DictionaryArray.from_arrays(again.indices.take(coded.indices), again.dictionary, safe=False)
    if type == "double" or type == "boolean":
        numbers = convert(coded, Column(name, "number" if type == "double" else type), notation)
        return numbers.cast(pa.bool_()) if type == "boolean" else numbers
    values = pc.utf8_trim_whitespace(coded.dictionary)
    times = read_times(values, conversion.date_order)  # not as the converter's seconds: scores keep the fractions
    typed = pa.array(times.astype("datetime64[D]")) if type == "date" else pa.array(times, pa.timestamp("us", "UTC"))
    return typed.take(coded.indices)
