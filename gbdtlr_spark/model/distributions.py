"""How the training rows' columns and scores were distributed, over a few groups of values for each.

A line is one of the rows' numbers, one of their categories or, last of all, the score. A number's groups are its
deciles, and a category's are its values. An id has too many values, which come and go, so they are hashed into groups.
"""

from dataclasses import dataclass, field

import numpy as np

from gbdtlr_spark.values.keys import MISSING_KEY
from gbdtlr_spark.values.rows import Rows

DECILES, MOST_LEVELS, ID_GROUPS = 10, 32, 8
DAY = 86_400
MISSING, OTHER, FIRST_LEVEL = 0, 1, 2  # the groups of a category; those of a number or an id follow MISSING
GROUPS = FIRST_LEVEL + MOST_LEVELS


def _empty() -> np.ndarray:
    return np.zeros(0)


@dataclass(frozen=True)
class Distributions:
    """Each field is an array or a JSON value, and its default is what a model of an older format gets."""

    rows: float = 0.0  # how many rows of equal weight the shares are worth
    edges: np.ndarray = field(default_factory=_empty)  # (numbers + 1, DECILES - 1), padded with inf; last the score's
    ranges: np.ndarray = field(default_factory=lambda: np.array([[-np.inf, np.inf]]))  # (numbers, 2): lowest, highest
    levels: np.ndarray = field(default_factory=_empty)  # (categories, MOST_LEVELS) keys, padded with MISSING_KEY
    is_id: np.ndarray = field(default_factory=_empty)  # (categories,)
    values: dict[str, list[str]] = field(default_factory=dict)  # each category's common ones, in the order of `levels`
    shares: np.ndarray = field(default_factory=_empty)  # (lines, GROUPS)
    correlation: np.ndarray = field(default_factory=_empty)  # (lines,): how far nearby rows share a group, from 0 to 1
    daily_correlation: np.ndarray = field(default_factory=_empty)  # the same within a day; empty without a time
    time_line: int | None = None  # the number that is the event's time
    run_length: np.ndarray = field(default_factory=_empty)  # (lines,): rows that repeat a value, as a request's do
    turnover: np.ndarray = field(default_factory=_empty)  # (lines,): the chance that two rows have the same id, or 0
    known_psi: np.ndarray = field(default_factory=_empty)  # (lines,): of the held-out scores, and of unweighted rows
    effects: np.ndarray = field(default_factory=_empty)  # (lines, GROUPS, outputs): the column's mean, in log-odds
    spread: np.ndarray = field(default_factory=_empty)  # (lines,): the mean distance of a row's effect from its group's

    def __bool__(self) -> bool:
        return self.rows > 0

    def groups(self, rows: Rows, margins: np.ndarray | None = None) -> np.ndarray:
        """(lines, rows) uint8. Without margins, the score is missing. An older model has no lines."""
        if not self:
            return np.zeros((0, len(rows)), np.uint8)
        numbers = _between(self.edges[:-1], rows.numbers)
        categories = [self._category_groups(category, keys) for category, keys in enumerate(rows.keys)]
        scores = np.full(len(rows), MISSING, np.uint8) if margins is None else self.score_groups(margins)
        return np.vstack([numbers, *categories, scores])

    def far_out(self, rows: Rows) -> np.ndarray:
        """(numbers, rows): whether a value lies outside training's range, by more than that range's width."""
        if not self:
            return np.zeros((0, len(rows)), bool)
        lowest, highest = self.ranges.T[:, :, None]
        width = highest - lowest
        return (rows.numbers < lowest - width) | (rows.numbers > highest + width)

    def times(self, rows: Rows) -> np.ndarray:
        """Of the events, in seconds. They are NaN if the model does not read them."""
        return np.full(len(rows), np.nan) if self.time_line is None else rows.numbers[self.time_line]

    def score_groups(self, margins: np.ndarray) -> np.ndarray:
        """With more than two classes, a score's group is its likeliest class."""
        if margins.shape[1] > 1:
            return np.minimum(1 + margins.argmax(axis=1), GROUPS - 1).astype(np.uint8)
        return _between(self.edges[-1:], margins.T)[0]

    def _category_groups(self, category: int, keys: np.ndarray) -> np.ndarray:
        if self.is_id[category]:
            groups = 1 + keys.astype(np.uint8) % np.uint8(ID_GROUPS)
        else:
            groups = np.full(len(keys), OTHER, np.uint8)
            for place in np.flatnonzero(self.levels[category] != MISSING_KEY).tolist():
                groups += (keys == self.levels[category, place]) * np.uint8(FIRST_LEVEL - OTHER + place)
        return groups * (keys != MISSING_KEY)


def _between(edges: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """1 + the count of each line's edges that lie below the number, or `MISSING`."""
    groups = (~np.isnan(numbers)).astype(np.uint8)
    for edge in edges.T:
        groups += numbers > edge[:, None]
    return groups


def group_sums(groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """(lines, GROUPS): the weight of each group's rows."""
    return np.array([np.bincount(line, weights, GROUPS) for line in groups], float)
