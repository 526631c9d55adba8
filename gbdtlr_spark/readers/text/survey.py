"""One pass over text that checks every row and counts the shapes of each column's values."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.pieces import PIECE
from gbdtlr_spark.readers.table import BATCH_VALUES, compressed, decompressed, grouped, joined
from gbdtlr_spark.readers.text.lines import place
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.shapes import Shape, shapes_of
from gbdtlr_spark.values.text import matches

EXAMPLES = 12


@dataclass(frozen=True)
class TextBatch:
    """Some rows of one file, by column, with their line numbers where those are known."""

    path: str
    columns: Mapping[str, pa.Array]
    numbers: np.ndarray
    offset: int = 0  # of their split

    @staticmethod
    def joined(texts: Sequence["TextBatch"]) -> pa.RecordBatch:
        """A column that some of them lack is null there."""
        names = list(dict.fromkeys(name for text in texts for name in text.columns))
        return joined([with_names(text.columns, names, len(text.numbers)) for text in texts])


def with_names(columns: Mapping[str, pa.Array], names: Sequence[str], rows: int) -> pa.RecordBatch:
    return pa.record_batch([columns[name] if name in columns else pa.nulls(rows, pa.string()) for name in names], names)


@dataclass
class Sightings:
    """How often one shape occurs in a column, where it does so first, and its first few distinct values."""

    count: int
    place: str
    values: list[str]


Profile = dict[Shape, Sightings]
Parser = Callable[[Iterable[pa.RecordBatch]], Iterator[TextBatch]]


@dataclass
class Survey:
    rows: int = 0
    profiles: dict[str, Profile] = field(default_factory=dict)  # for every column that occurs
    refusal: UserError | None = None  # it travels as a value, so that Spark neither retries nor logs it

    def merge(self, other: "Survey") -> "Survey":
        self.rows += other.rows
        refusals = filter(None, [self.refusal, other.refusal])
        self.refusal = min(refusals, key=lambda each: bool(each.args), default=None)  # a bare one voids the others
        for name, profile in other.profiles.items():
            own = self.profiles.setdefault(name, {})
            for shape, seen in profile.items():
                if known := own.get(shape):
                    known.count += seen.count
                    known.values = list(dict.fromkeys(known.values + seen.values))[:EXAMPLES]
                else:
                    own[shape] = seen
        return self


def survey_text(
    frame: DataFrame, parse: Parser, skipped: Collection[str], notation: Notation, caches: ExitStack | None
) -> tuple[Survey, Partitions[pa.RecordBatch] | None]:
    """With `caches`, the parsed rows stay on the executors, so that the files are read only this once."""
    surveyed = Partitions.of(frame, partial(survey_partition, parse, skipped, notation, caches is not None))
    if caches is not None:
        surveyed = caches.enter_context(surveyed.cached())
    survey = surveyed.map(lambda items: (survey for survey, _ in items)).reduce(Survey.merge) or Survey()
    if survey.refusal is not None:
        raise survey.refusal
    kept = surveyed.map(lambda items: (decompressed(content) for _, content in items if content))
    return survey, None if caches is None else kept


def survey_partition(
    parse: Parser, skipped: Collection[str], notation: Notation, keep: bool, batches: Iterable[pa.RecordBatch]
) -> Iterator[tuple[Survey, bytes | None]]:
    try:
        for texts in enlarged(parse(batches)):
            whole = TextBatch.joined(texts)
            profiles = {
                name: {} if name in skipped else _profile(texts, whole[name], notation)
                for name in whole.schema.names
                if name != PIECE
            }
            yield Survey(len(whole), profiles), compressed(whole) if keep else None
    except UserError as refusal:
        for _ in batches:  # a worker that leaves input unread is not used again
            pass
        yield Survey(refusal=refusal), None


def enlarged(texts: Iterable[TextBatch]) -> Iterator[list[TextBatch]]:
    """A profile costs a dozen Arrow calls, too many to make for each of thousands of small files."""
    return grouped(texts, lambda text: len(text.numbers) * len(text.columns) / BATCH_VALUES)


def _profile(texts: Sequence[TextBatch], column: pa.Array, notation: Notation) -> Profile:
    starts = np.cumsum([0, *(len(text.numbers) for text in texts)])
    counted = pc.value_counts(column.drop_null())
    values, counts = pc.utf8_trim_whitespace(counted.field("values")), counted.field("counts").to_numpy()
    shapes = shapes_of(values, notation)
    members = {Shape(shape): shapes == shape for shape in np.unique(shapes) if shape != Shape.MISSING}
    if (dates := shapes >= Shape.DATE).any() and (
        clocks := dates & matches(values, r":|\dT\d|\d{4}.* \d\d?\s?(?i:[ap]m)?$")
    ).any():
        members[Shape.CLOCK] = clocks
    profile = {}
    for shape, member in members.items():
        firsts = np.flatnonzero(member)[:EXAMPLES]
        row = pc.index(column, counted.field("values")[firsts[0]]).as_py()
        at = int(starts.searchsorted(row, "right")) - 1
        first = place(texts[at].path, texts[at].numbers[row - starts[at]])
        examples = [value[:80] for value in values.take(firsts).to_pylist()]
        profile[shape] = Sightings(int(counts[member].sum()), first, examples)
    return profile
