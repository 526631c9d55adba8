"""One scan that measures one or more models on the same rows. Only sums of bounded size reach the driver.

Group metrics need each group's rows together, so for those a few numbers of each row are shuffled by its group.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, TypeVar
from zlib import crc32

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.metrics.accumulator import COARSE, EXACT, MOST_KEYS, MetricsAccumulator
from gbdtlr_spark.metrics.intervals import FOLDS, FoldSums, Metrics
from gbdtlr_spark.metrics.ranking import RankingSums, folds_of
from gbdtlr_spark.model.drift import drift_of, report_drift
from gbdtlr_spark.model.targets import LabelCounts, class_numbers, is_sound
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.readers.table import Batches, Table
from gbdtlr_spark.readers.targets import TargetColumns, named_column
from gbdtlr_spark.scoring.late import LateLabels
from gbdtlr_spark.scoring.logged import LoggedScorer, labels_in
from gbdtlr_spark.scoring.segments import MAX_SEGMENTS, Segmenter, find_segmenters
from gbdtlr_spark.scoring.transform import BatchScorer
from gbdtlr_spark.spark.errors import user_errors
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.converter import convert
from gbdtlr_spark.values.keys import MISSING_KEY, text_keys
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.row_hash import scrambled

if TYPE_CHECKING:
    from gbdtlr_spark.settings.config import Config

Mergeable = TypeVar("Mergeable", FoldSums, RankingSums)
Judged = Model | str  # or the name of a column of probabilities

_FEWEST_SEGMENT_KEYS = 4096
_SEGMENT_FOLD_BUCKETS = 8  # for each unit of log-odds. These set only an interval's width, in up to 1,000 segments.
_SEGMENTS_BYTES = MAX_SEGMENTS * _FEWEST_SEGMENT_KEYS * 80  # at most, for one column and one model
_MOST_SHUFFLE_PARTITIONS = 1024


@dataclass(frozen=True)
class Measured:
    """One model's sums on some rows."""

    exact: MetricsAccumulator
    folds: FoldSums | None = None
    ranking: RankingSums | None = None

    def merge(self, other: "Measured") -> "Measured":
        return Measured(
            self.exact.merge(other.exact), _either(self.folds, other.folds), _either(self.ranking, other.ranking)
        )

    def metrics(self) -> Metrics:
        return self.exact.metrics() | (self.ranking.metrics() if self.ranking else {})

    def replicates(self) -> list[Metrics]:
        assert self.folds is not None
        replicates = self.folds.replicates()
        return [each | (self.ranking.metrics(fold) if self.ranking else {}) for fold, each in replicates.items()]


def _keys_for(segments: int) -> int:
    return max(MOST_KEYS // segments, _FEWEST_SEGMENT_KEYS)


def _either(one: Mergeable | None, other: Mergeable | None) -> Mergeable | None:
    return one.merge(other) if one and other else one or other


@dataclass
class Sums:
    labels: LabelCounts
    drift: np.ndarray  # the last model's; zero if there are only logged scores
    models: list[Measured]
    segments: list[dict[str | None, list[Measured]]] = field(default_factory=list)  # by column, value and model
    ungrouped: int = 0

    def merge(self, other: "Sums") -> "Sums":
        for own, more in zip(self.segments, other.segments, strict=True):
            for value, sums in more.items():
                if value in own or len(own) <= MAX_SEGMENTS:
                    own[value] = list(map(Measured.merge, own[value], sums)) if value in own else sums
            for value, sums in own.items():  # in a sorted log, each batch has had few segments to share its keys
                own[value] = [replace(each, exact=each.exact.within(_keys_for(len(own)))) for each in sums]
        models = list(map(Measured.merge, self.models, other.models))
        labels, drift = self.labels.merge(other.labels), self.drift + other.drift
        return Sums(labels, drift, models, self.segments, self.ungrouped + other.ungrouped)


@dataclass(frozen=True)
class _Grouped:
    """What ranking needs of some rows."""

    groups: np.ndarray
    scores: np.ndarray  # (rows, models)
    labels: np.ndarray
    weights: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "_Grouped":
        return _Grouped(self.groups[rows], self.scores[rows], self.labels[rows], self.weights[rows])


@dataclass(frozen=True)
class _Scan:
    """A bad label or weight does no harm here: the driver refuses it once it has all the counts."""

    scorers: list[BatchScorer | LoggedScorer]
    targets: TargetColumns
    classes: dict[str, int]
    segmenters: list[Segmenter]
    group: str | None
    with_intervals: bool
    late: LateLabels | None
    are_counts: bool  # whether a weight counts independent observations

    def sums(self, batches: Batches) -> Iterator[Sums]:
        return (self._summed(batch)[0] for batch in batches)

    def pieces(self, count: int, batches: Batches) -> Iterator[tuple[int, Sums | _Grouped]]:
        """Each batch's rows, split by group among `count` partitions. The sums travel with them, to spare a scan."""
        total = None
        for batch in batches:
            sums, rows = self._summed(batch)
            total, kept = total.merge(sums) if total else sums, rows[(rows.groups != MISSING_KEY) & (rows.weights > 0)]
            places = (scrambled(kept.groups) % np.uint64(count)).astype(np.int16)
            parts = np.split(np.argsort(places, kind="stable"), np.cumsum(np.bincount(places))[:-1])
            yield from ((place, kept[part]) for place, part in enumerate(parts) if len(part))
        if total:
            yield crc32(total.models[0].exact.sums.tobytes()) % count, total

    def _summed(self, batch: pa.RecordBatch) -> tuple[Sums, _Grouped]:
        margins, drifts = zip(*(scorer(batch) for scorer in self.scorers), strict=True)
        texts, weights = self.targets.read(batch)
        counts, labels = LabelCounts.of(texts, weights), np.maximum(class_numbers(texts, self.classes), 0)
        weights, groups = np.where(is_sound(weights), weights, 0.0), self._groups(batch)
        observations = np.ceil(weights).astype(np.int64) if self.are_counts else None
        if self.late:
            weights = self.late.weights(batch, labels, weights, margins)
        # Not by a hash of the row, which would put identical rows in one fold as if they were one observation.
        seed = crc32(margins[0].tobytes())
        folds = np.random.default_rng(seed).integers(FOLDS, size=len(batch))
        folds = np.where(groups == MISSING_KEY, folds, folds_of(groups))

        def by_fold(margins: np.ndarray, rows: Any, buckets: int) -> FoldSums:
            by_row = MetricsAccumulator.by_row(margins[rows], labels[rows], weights[rows], buckets)
            if observations is None:
                return FoldSums.of(by_row, folds[rows])
            return FoldSums.of_counts(by_row, observations[rows], seed)

        def segment(rows: np.ndarray, most_keys: int) -> list[Measured]:
            return [
                Measured(
                    MetricsAccumulator.of(each[rows], labels[rows], weights[rows], EXACT, most_keys=most_keys),
                    by_fold(each, rows, _SEGMENT_FOLD_BUCKETS),
                )
                for each in margins
            ]

        models = [
            Measured(
                MetricsAccumulator.of(each, labels, weights, EXACT),
                by_fold(each, slice(None), COARSE) if self.with_intervals else None,
            )
            for each in margins
        ]
        segments = []
        for parts in (dict(split(batch)) for split in self.segmenters):
            segments.append({value: segment(rows, _keys_for(len(parts))) for value, rows in parts.items()})
        drift = next((each for each in reversed(drifts) if each is not None), np.zeros(()))
        sums = Sums(counts, drift, models, segments, int(np.count_nonzero(groups == MISSING_KEY)))
        return sums, _Grouped(groups, np.column_stack([each[:, 0] for each in margins]), labels, weights)

    def _groups(self, batch: pa.RecordBatch) -> np.ndarray:
        if self.group is None:
            return np.full(len(batch), MISSING_KEY, np.uint64)
        notation = self.targets.notation
        return text_keys(convert(batch[self.group], Column(self.group, "category"), notation), (), notation)


_Ranked = tuple[Sums | None, list[RankingSums]]


def _ranked(models: int, pieces: Iterator[Sums | _Grouped]) -> Iterator[_Ranked]:
    grouped, total = [], None
    for piece in pieces:
        if isinstance(piece, _Grouped):
            grouped.append(list(vars(piece).values()))
        else:
            total = total.merge(piece) if total else piece
    if not grouped:
        yield total, [RankingSums.zero()] * models
        return
    groups, scores, labels, weights = map(np.concatenate, zip(*grouped, strict=True))
    yield total, [RankingSums.of(groups, each, labels, weights) for each in scores.T]


def _merge_ranked(one: _Ranked, other: _Ranked) -> _Ranked:
    sums = [each for each in (one[0], other[0]) if each]
    return reduce(Sums.merge, sums) if sums else None, list(map(RankingSums.merge, one[1], other[1]))


def measure(
    table: Table,
    judged: Sequence[Judged],
    config: "Config",
    *,
    by: Sequence[str] = (),
    group: str | None = None,
    ranks: bool = True,
    with_intervals: bool = False,
) -> tuple[Sums, list[Segmenter]]:
    """Without `ranks`, a `group` only keeps its rows in one fold."""
    models, data = [each for each in judged if isinstance(each, Model)], config.data
    notation = models[0].converter.notation if models else Notation.of(config.input.model_dump())
    targets = TargetColumns.find(table, data.label, data.weight_column, notation)
    scorers = [
        BatchScorer(each)
        if isinstance(each, Model)
        else LoggedScorer(named_column(table, each, "--score-column"), notation)
        for each in judged
    ]
    group = group and named_column(table, group, "--group")
    if group and not isinstance(table.types[group], T.AtomicType | T.NullType):
        raise UserError(f"--group {group!r} holds lists or structs. Choose a column of single values.")
    names = [name for model in models for name in model.converter.names_in(table.columns)]
    names += [each.column for each in scorers if isinstance(each, LoggedScorer)]
    with user_errors():
        labels = models[0].labels if models else labels_in(table, targets, config)
        segmenters = find_segmenters(table, by, models[0] if models else None, config, notation)
        late = LateLabels.find(table, models, data.conversion_time_column)
        names += [late.time.name] if late else []
        batches = table.batches([*names, *targets.names, *(each.column for each in segmenters), *filter(None, [group])])
        are_counts = data.weights == "counts" and bool(targets.weight) and not group
        classes = labels.by_key(data.label_map)
        scan = _Scan(scorers, targets, classes, segmenters, group or None, with_intervals, late, are_counts)
        size = len(segmenters) * len(judged) * _SEGMENTS_BYTES
        if group and ranks:
            count = min(max(batches.count, batches.cores), _MOST_SHUFFLE_PARTITIONS)
            shuffled = batches.map(partial(scan.pieces, count)).shuffle(count)
            sums, rankings = shuffled.map(partial(_ranked, len(judged))).reduce(_merge_ranked, size) or (None, [])
            if sums:
                sums.models = [replace(one, ranking=its) for one, its in zip(sums.models, rankings, strict=True)]
        else:
            sums = batches.map(scan.sums).reduce(Sums.merge, size)
    (sums.labels if sums else LabelCounts()).check(targets.label, targets.weight, table.no_rows)
    assert sums is not None
    labels.numbers_of(list(sums.labels.meanings(data.label_map).values()), targets.label)
    for segmenter, segments in zip(segmenters, sums.segments, strict=True):
        if len(segments) > MAX_SEGMENTS:
            raise segmenter.too_many()
    if models:
        report_drift(drift_of(models[-1], sums.drift))
    return sums, segmenters
