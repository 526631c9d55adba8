"""Bins, leaves, ids and crosses as conditions on the user's own columns, in the user's own units."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit

from gbdtlr_spark.errors import shortened
from gbdtlr_spark.explain.effects import parents_of
from gbdtlr_spark.features.bins import MISSING_BIN, OTHER_LEVEL, SHIFTS
from gbdtlr_spark.features.hashing import NO_FIELD
from gbdtlr_spark.features.statistics import (
    CODES,
    NO_DEVIATION,
    OF_LABEL,
    RATE_STEP,
    UNKNOWN_DEVIATION,
    UNSEEN,
    count_codes,
)
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.trees.forest import LEAF
from gbdtlr_spark.values.keys import MISSING_KEY
from gbdtlr_spark.values.rows import Rows

MIN_ROWS = 10  # nothing rarer is named: it would be noise, and a value so rare could identify a person

_COUNT_CODES = count_codes(np.arange(2**16))
_DAY = 86_400
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_NEEDS_NO_QUOTES = re.compile(r"[\w.+/&:-]+")
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # of the years 1 to 9999


@dataclass(frozen=True)
class Rule:
    conditions: list[str]  # all of which hold
    columns: list[str]  # those that the conditions are about

    def __str__(self) -> str:
        return " and ".join(self.conditions) or "always"


def _statistic_sizes(number: int) -> tuple[int, int]:
    return CODES if number == OF_LABEL else 2 * NO_DEVIATION, CODES


class LeafPaths:
    """The path from the root to each leaf."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._sizes = [
            *layout.encoder.bins.sizes,
            *layout.encoder.levels.sizes,
            *(size for each in layout.encoder.statistics.numbers for size in _statistic_sizes(each)),
        ]
        self._parents, self._nodes = parents_of(layout.forest), np.flatnonzero(layout.forest.feature == LEAF)

    def allowed(self, leaf: int) -> dict[int, np.ndarray]:
        """For each tree input that the path splits on, from the root down: which of its codes lead to the leaf."""
        forest, nodes = self.layout.forest, [self._nodes[leaf]]
        while self._parents[nodes[-1]] >= 0:
            nodes.append(self._parents[nodes[-1]])
        allowed: dict[int, np.ndarray] = {}
        for split, child in zip(nodes[:0:-1], nodes[-2::-1], strict=True):
            feature = int(forest.feature[split])
            codes = np.arange(self._sizes[feature])
            is_table = forest.table_size[split] > 0
            left = forest.table(split).take(codes, mode="clip") if is_table else codes <= forest.threshold[split]
            allowed[feature] = allowed.get(feature, True) & (left == (child == split + 1))
        return allowed


class RuleWriter:
    """Writes conditions for some rows, leaving out what none of them needs, such as "or missing".

    `prepared` holds those rows' columns. `common_levels` gives, by tree input, the levels that a set may name,
    most frequent first. A set names at most `max_named` of those, and counts the rest.
    """

    def __init__(
        self,
        paths: LeafPaths,
        rows: Rows,
        prepared: Sequence[pa.Array],
        common_levels: Mapping[int, np.ndarray] | None = None,
        max_named: int | None = None,
    ) -> None:
        self._paths, self._encoder, self._rows = paths, paths.layout.encoder, rows
        self._common_levels, self._max_named = common_levels or {}, max_named
        pairs = zip(self._encoder.columns, prepared, strict=True)
        self._texts = [array for column, array in pairs if column.kind == "category"]
        self._lists = [
            array for column, array in zip(self._encoder.columns, prepared, strict=True) if column.kind == "list"
        ]
        self._fields, self._inputs = self._encoder.fields, [sources[0] for sources in self._encoder.tree_inputs]
        self._names = [" × ".join(shortened(str(each)) for each in sources) for sources in self._encoder.tree_inputs]
        self._has_missing = np.isnan(rows.numbers).any(axis=1)
        whole_edges = np.array([(edges == np.floor(edges)).all() for edges in self._encoder.bins.edges], bool)
        self._is_whole = whole_edges & ~(rows.numbers > np.floor(rows.numbers)).any(axis=1)

    @classmethod
    def for_any_row(cls, paths: LeafPaths) -> "RuleWriter":
        """Its conditions are exact for every value, as it takes no number to be whole or present."""
        encoder = paths.layout.encoder
        rows = Rows(
            np.tile([np.nan, 0.5], (len(encoder.numbers), 1)), np.zeros((len(encoder.categories), 2), np.uint64)
        )
        return cls(paths, rows, [pa.nulls(2)] * len(encoder.columns))

    def leaf(self, leaf: int) -> Rule:
        allowed, numbers, conditions = self._paths.allowed(leaf), len(self._encoder.numbers), []
        for feature, codes in allowed.items():
            if not codes.any():
                conditions.append("never")
            elif feature < numbers:
                conditions.append(self._range(feature, np.flatnonzero(codes)))
            elif (statistic := feature - numbers - len(self._encoder.levels.categories)) < 0:
                conditions.append(self._levels(feature, codes))
            elif statistic % 2 == 0 and self._encoder.statistics.numbers[statistic // 2] != OF_LABEL:
                conditions.append(self._deviation(feature, np.flatnonzero(codes)))
            else:
                conditions.append(self._statistic(self._names[feature], statistic % 2 == 1, np.flatnonzero(codes)))
        return Rule(
            conditions, [each.column.name for feature in allowed for each in self._encoder.tree_inputs[feature]]
        )

    def bin(self, number: int, code: int) -> Rule:
        return Rule([self._range(number, np.array([code]))], [self._inputs[number].column.name])

    def hashed(self, feature: int, row: int, bins: np.ndarray, item: int = 0) -> Rule:
        """An id or a cross, with its values in one row, and for one item of a list. `bins` are the row's."""
        encoder, conditions = self._encoder, []
        fields = [field for field in encoder.hashed.fields[feature] if field != NO_FIELD]
        for field in fields:
            name = shortened(str(self._fields[field]))
            if (number := field - len(self._texts)) < 0:
                is_missing = self._rows.keys[field, row] == MISSING_KEY
                conditions.append(equals(name, None if is_missing else self._texts[field][row].as_py()))
            elif field in encoder.lists:
                text = self._lists[field - encoder.lists.start][row][item]["item"].as_py()
                conditions.append(f"{name} has {_quoted_if_needed(text)}")
            elif field >= encoder.lists.stop:
                place, resolution = divmod(int(field) - encoder.lists.stop, len(SHIFTS))
                value = self._rows.numbers[encoder.fine_bins.numbers[place], row]
                below = int(encoder.fine_bins.edges[place].searchsorted(value))
                code = MISSING_BIN if math.isnan(value) else 1 + (below >> int(SHIFTS[resolution]))
                conditions.append(self.fine_bin(place, resolution, code))
            else:
                conditions.append(self.coarse_bin(number, encoder.bins.coarse_bins[number, bins[number]]))
        return Rule(conditions, [self._fields[field].column.name for field in fields])

    def coarse_bin(self, number: int, code: int) -> str:
        bins = self._encoder.bins
        return self._range(number, np.flatnonzero(bins.coarse_bins[number, : bins.sizes[number]] == code))

    def fine_bin(self, place: int, resolution: int, code: int) -> str:
        number, edges = self._encoder.fine_bins.numbers[place], self._encoder.fine_bins.edges[place]
        if code == MISSING_BIN:
            return f"{self._names[number]} is missing"
        size = 1 << int(SHIFTS[resolution])
        low, high = (
            float(edges[at]) if 0 <= at < len(edges) else None for at in ((code - 1) * size - 1, code * size - 1)
        )
        return self._between(number, low, high)

    def _deviation(self, feature: int, codes: np.ndarray) -> str:
        """How many bins a number lies above its id's mean bin. `codes` are consecutive."""
        number, *owners = (shortened(str(each)) for each in self._encoder.tree_inputs[feature])
        what = f"bins_above_mean({number} by {' × '.join(owners)})"
        low, high = codes[0] - 1 - NO_DEVIATION, codes[-1] - NO_DEVIATION
        if codes[0] == UNKNOWN_DEVIATION:
            return f"{what} is unknown" if len(codes) == 1 else f"({what} <= {high} or is unknown)"
        return f"{what} > {low}" if high == NO_DEVIATION - 1 else f"{what} > {low} and <= {high}"

    def _statistic(self, name: str, is_count: bool, codes: np.ndarray) -> str:
        """`codes` are consecutive."""

        def edge(code: int) -> str:
            """Between that code and the next."""
            if is_count:
                return f"{_COUNT_CODES.searchsorted(code, 'right') - 1:,}"
            return f"{expit(logit(self._encoder.statistics.base_rate) + (code + 0.5 - UNSEEN[0]) * RATE_STEP):.2%}"

        what, low, high = f"{'count' if is_count else 'positive_rate'}({name})", codes[0] - 1, codes[-1]
        if low < 0 or high == CODES - 1:
            return f"{what} <= {edge(high)}" if low < 0 else f"{what} > {edge(low)}"
        return f"{edge(low)} < {what} <= {edge(high)}"

    def _levels(self, feature: int, allowed: np.ndarray) -> str:
        name, texts = self._names[feature], self._encoder.levels.texts[feature - len(self._encoder.numbers)]
        negated = bool(allowed[OTHER_LEVEL])
        codes = np.flatnonzero(allowed != negated)
        named = [texts[code - 1] for code in self._common_levels.get(feature, codes) if code in codes][
            : self._max_named
        ]
        if len(named) == len(codes) == 1:
            return equals(name, named[0], negated)
        rest = len(codes) - len(named)
        shown = sorted(map(_quoted_if_needed, named)) + [f"({rest} {'more' if named else 'rare'})"] * (rest > 0)
        return f"{name} {'not in' if negated else 'in'} {{{', '.join(shown)}}}"

    def _range(self, number: int, codes: np.ndarray) -> str:
        """`codes` are consecutive bins."""
        present, takes_missing = codes[codes != MISSING_BIN], self._encoder.bins.missing[number] in codes
        if not len(present):
            return f"{self._names[number]} is missing" if takes_missing else "never"
        text = self.present_in(number, present)
        return f"({text} or missing)" if takes_missing and self._has_missing[number] else text

    def present_in(self, number: int, codes: np.ndarray) -> str:
        """`codes` are consecutive bins, without that of a missing value."""
        edges = self._encoder.bins.edges[number]
        low = float(edges[codes[0] - 2]) if codes[0] > 1 else None
        high = float(edges[codes[-1] - 1]) if codes[-1] <= len(edges) else None
        return self._between(number, low, high)

    def _between(self, number: int, low: float | None, high: float | None) -> str:
        source, name, values = self._inputs[number], self._names[number], self._rows.numbers[number]
        if low is None and high is None:
            return f"{name} is present"
        if source.part == "weekday":
            days = _WEEKDAYS[0 if low is None else math.floor(low) + 1 : 7 if high is None else math.floor(high) + 1]
            return f"{name} = {days[0]}" if len(days) == 1 else f"{name} in {{{', '.join(days)}}}"
        if source.column.kind == "boolean" and (low, high) in ((None, 0), (0, None)):
            return f"{name} = {'false' if low is None else 'true'}"
        edges, step = self._encoder.bins.edges, 0
        if source.part == "time":  # a column of dates has a single hour
            step = _DAY if not len(edges[number + 1]) and not (values % _DAY > 0).any() else 1
            low, high = (None if edge is None else edge // step * step for edge in (low, high))
        elif self._is_whole[number] and all(each is None or each.is_integer() for each in (low, high)):
            step = 1
        lower, upper = (
            None if edge is None else _time(edge, step) if source.part == "time" else _number(edge)
            for edge in (low, high)
        )
        if low is None or high is None:
            return f"{name} <= {upper}" if low is None else f"{name} > {lower}"
        if high - low == step:
            return f"{name} = {upper}"
        if f"{lower}".startswith("-"):  # a spreadsheet would take a cell that starts so for a formula
            return f"{name} > {lower} and {name} <= {upper}"
        return f"{lower} < {name} <= {upper}"


def equals(name: str, text: str | None, negated: bool = False) -> str:
    if text is None:
        return f"{name} is {'present' if negated else 'missing'}"
    return f"{name} {'!=' if negated else '='} {_quoted_if_needed(text)}"


def _quoted_if_needed(text: str | None) -> str:
    if text is None:
        return "(missing)"
    text = shortened(text)
    return text if _NEEDS_NO_QUOTES.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def _number(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def _time(seconds: float, step: int) -> str:
    time = (datetime(1970, 1, 1) + timedelta(seconds=min(max(seconds, _FIRST_SECOND), _LAST_SECOND))).isoformat(" ")
    return time[:10] if step == _DAY else time[:19]
