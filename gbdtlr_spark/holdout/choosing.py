"""The rules that choose the order, and so the hold-out. docs/method.md states them for users."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.holdout.orders import AtRandom, ByGroup, ByPosition, ByTime, Order, group_keys
from gbdtlr_spark.holdout.repeats import FEWEST_EXPECTED, revealing_columns
from gbdtlr_spark.holdout.sorting import by_position
from gbdtlr_spark.holdout.split import Rule, Split
from gbdtlr_spark.values.converter import Converter
from gbdtlr_spark.values.event_time import TimeReader

if TYPE_CHECKING:
    from gbdtlr_spark.settings.config import Config

_BIRTH_NAME = re.compile(r"birth|born|(^|[^a-z])dob($|[^a-z])", re.IGNORECASE)
_LONGEST_LOG = 25 * 365 * 86_400  # in seconds; dates that span more are taken for births
_STRAY = 0.05  # the share of a time column's values that may be missing, or lie far out at either end
_HUGE_GROUP = 10  # times the median group


@dataclass(frozen=True)
class Evidence:
    """What the hold-out is chosen from: the rows that were drawn from the training table, in its order."""

    drawn: Batch
    chances: np.ndarray  # with which each was drawn
    counts: np.ndarray  # the observations that each stands for
    rows: int  # in the whole table
    converter: Converter
    described: list[str]  # the features, and the excluded columns that may be ids
    named_time: TimeReader | None  # `data.time_column`, or else `window.column`
    group: str | None
    has_given: bool

    @property
    def masses(self) -> np.ndarray:
        return self.counts / self.chances


def event_time(evidence: Evidence) -> ByTime | None:
    """The named time, or else the timestamp of least spread, since sign-ups and expiries span more than events do."""
    converter, drawn = evidence.converter, evidence.drawn
    spreads = {}
    for column in converter.columns:
        if column.kind == "timestamp" and not _BIRTH_NAME.search(column.name):
            order = ByTime(TimeReader.of(column.name, converter))
            first, last = np.quantile(order(drawn), [_STRAY, 1 - _STRAY], method="nearest")
            if first > -np.inf and 0 < last - first < _LONGEST_LOG:
                spreads[order] = last - first
    named = [ByTime(evidence.named_time)] if evidence.named_time else []
    candidates = [*named, *sorted(spreads, key=spreads.__getitem__)]
    varying = (order for order in candidates if np.ptp(order(drawn)) > 0)
    return next(varying, named[0] if named else None)


def choose_split(evidence: Evidence, time: ByTime | None, config: "Config") -> Split:
    data, drawn = config.data, evidence.drawn
    at_random = AtRandom(config.seed)

    def split_by(order: Order, rule: Rule = "latest") -> Split:
        rule = "given" if evidence.has_given else rule
        return Split.of(order, rule, drawn, evidence.masses, data.validation_share, config.seed)

    if evidence.group and data.split != "latest":
        return _usable(split_by(_by_group(evidence, (evidence.group,), config.seed)), evidence)
    if time and data.split != "random" and _leaves_most(split := split_by(time)):
        if data.time_column:
            return _usable(split, evidence)
    elif (evidence.counts > 1).any():  # a GROUP BY has lost the order, and a row is many observations
        cells = ByGroup(tuple(column.name for column in evidence.converter.columns), config.seed)
        return _usable(split_by(cells, "share of each count"), evidence)
    elif data.split == "random":
        split = split_by(at_random)
    else:
        order = by_position(drawn.with_columns(evidence.described), str(data.label), evidence.rows)
        split = split_by(order or (ByPosition(np.array([0, evidence.rows])) if data.split == "latest" else at_random))
    if data.split != "latest" and not evidence.has_given:
        if _parts_the_classes(split, drawn):
            split = split_by(at_random)
        held = split.order(drawn) >= split.cut
        if columns := revealing_columns(drawn.with_columns(evidence.described), held, evidence.chances.min()):
            split = split_by(_by_group(evidence, columns, config.seed))
    return _usable(split, evidence)


def _parts_the_classes(split: Split, drawn: Batch) -> bool:
    """Whether one side has a single class, though a random split would give it plenty of others."""
    held = split.order(drawn) >= split.cut
    others = len(drawn) - np.bincount(drawn.labels).max()
    is_pure = any(len(np.unique(drawn.labels[side])) < 2 for side in (held, ~held))
    return bool(is_pure and others * split.share > FEWEST_EXPECTED)


def _leaves_most(split: Split) -> bool:
    """A time that has one value, or whose last value has most of the rows, cannot part them."""
    return len(split.knots) > 1 and split.share < 2 / 3


def _by_group(evidence: Evidence, columns: tuple[str, ...], seed: int) -> ByGroup:
    """A huge group, such as the guests who share user 0, would be all of the hold-out or none of it."""
    keys, groups = np.unique(group_keys(evidence.drawn, columns), return_inverse=True)
    masses = np.bincount(groups, evidence.masses)
    is_huge = (masses > _HUGE_GROUP * np.median(masses)) & (masses > _STRAY * masses.sum())
    return ByGroup(columns, seed, keys[is_huge])


def _usable(split: Split, evidence: Evidence) -> Split:
    """With too few rows to spare any, none is held out."""
    fit, held = split.sides(evidence.drawn, evidence.counts)
    has_classes = len(np.unique(evidence.drawn.labels[fit.rows])) > 1
    if split.rule == "given" and not has_classes:
        raise UserError("The validation rows must be some of the rows, and leave at least two classes to train on.")
    return split if split.rule == "given" or (has_classes and len(held.rows)) else replace(split, rule="none")
