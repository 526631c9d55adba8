"""Every weight of a model, with its condition in words. Those that a row meets add up to its log-odds.

Ids and crosses are stored by hash. So the values that a model knows by name are hashed again, to find their weights.
"""

import csv
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TextIO

import numpy as np
import pyarrow as pa

from gbdtlr_spark.explain.rule_text import LeafPaths, RuleWriter, equals
from gbdtlr_spark.features.bins import MISSING_BIN, SHIFTS
from gbdtlr_spark.features.hashing import NO_FIELD
from gbdtlr_spark.linear.columns import ColumnSet
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.keys import MISSING_KEY, text_keys

HEADER = ("term", "kind", "condition")

_MOST_COMBINATIONS = 1_000_000  # of a cross's values
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Line:
    term: str  # a number, a category, a cross or a tree: a row meets one of its lines
    kind: str
    condition: str
    weights: np.ndarray  # by output


def write_weights(model: Model, file: TextIO) -> int:
    """As CSV. Returns the number of lines after the header."""
    weights = ["weight"] if model.outputs == 1 else [f"weight of {text}" for text in model.labels.texts]
    writer, count = csv.writer(file, lineterminator="\n"), 0
    writer.writerow([*HEADER, *weights])
    for line in _Table(model).lines():
        writer.writerow([*map(_as_text, (line.term, line.kind, line.condition)), *(line.weights + 0.0).tolist()])
        count += 1
    return count


def _as_text(text: str) -> str:
    """A spreadsheet must not take a column's name for a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


class _Table:
    def __init__(self, model: Model) -> None:
        self.model, self.layout, self.encoder = model, model.layout, model.layout.encoder
        self.rules = RuleWriter.for_any_row(LeafPaths(model.layout))
        first = model.weights.columns.searchsorted(self.layout.first_bucket)
        self.buckets = model.weights.columns[first:] - self.layout.first_bucket
        self.ranks = ColumnSet.of(self.buckets, self.encoder.hashed.total).ranks
        self.terms = Counter[str]()
        self.hashed = model.weights.coefficients[first:]

    def lines(self) -> Iterator[Line]:
        """A column that scoring does not read is missing in every row, so its weight is part of the intercept."""
        layout, encoder, dense = self.layout, self.encoder, self.model.dense_weights
        intercept, numbers, hashed = dense[INTERCEPT].copy(), [], []
        for number, source in enumerate(encoder.numbers):
            if source.column.name in encoder.unused or not self._varies(number):
                intercept += dense[layout.bin_starts[number] + encoder.bins.missing[number]]
            else:
                numbers.append(number)
        for feature, fields in enumerate(encoder.hashed.fields):
            if encoder.fields[fields[0]].column.name not in encoder.unused:
                hashed.append(feature)
            elif (rank := self.ranks(encoder.hashed.of_one(feature, np.array([MISSING_KEY], np.uint64)))[0]) >= 0:
                intercept += self.hashed[rank]
        yield Line("intercept", "intercept", "always", intercept)
        for number in numbers:
            yield from self._number(number)
        for feature in hashed:
            yield from self._hashed(feature)
        for tree, (first, size) in enumerate(zip(layout.forest.leaf_starts, layout.forest.leaf_sizes, strict=True)):
            for leaf in range(first, first + size):
                yield Line(f"tree {tree + 1}", "rule", str(self.rules.leaf(leaf)), dense[layout.first_leaf + leaf])

    def _varies(self, number: int) -> bool:
        return len(self.encoder.bins.edges[number]) > 0 or self.encoder.bins.missing[number] == MISSING_BIN

    def _number(self, number: int) -> Iterator[Line]:
        """Neighbouring bins of equal weight share a line."""
        term, bins = str(self.encoder.numbers[number]), self.encoder.bins
        weights = self.model.dense_weights[self.layout.bin_starts[number] :][: bins.sizes[number]]
        for _, run in groupby(range(MISSING_BIN + 1, len(weights)), key=lambda code: weights[code].tolist()):
            codes = np.array(list(run))
            yield Line(term, "number", self.rules.present_in(number, codes), weights[codes[0]])
        yield Line(term, "number", equals(term, None), weights[bins.missing[number]])

    def _hashed(self, feature: int) -> Iterator[Line]:
        hashed = self.encoder.hashed
        fields = [field for field in hashed.fields[feature].tolist() if field != NO_FIELD]
        term = " × ".join(str(self.encoder.fields[field]) for field in fields)
        self.terms[term] += 1
        term += f" ({self.terms[term]})" * (self.terms[term] > 1)  # the same columns, at another resolution
        kind = "list" if fields[0] in self.encoder.lists else "cross" if fields[1:] else "id"
        keys, conditions = zip(*map(self._known, fields), strict=True)
        sizes = [len(each) for each in keys]
        places = np.unravel_index(np.arange(min(math.prod(sizes), _MOST_COMBINATIONS)), [size or 1 for size in sizes])
        ranks = self.ranks(hashed.of_one(feature, *(own[at] for own, at in zip(keys, places, strict=True))))
        for found in np.flatnonzero(ranks >= 0).tolist():
            condition = " and ".join(own[at[found]] for own, at in zip(conditions, places, strict=True))
            yield Line(term, kind, condition, self.hashed[ranks[found]])
        first, stop = self.buckets.searchsorted(
            [hashed.starts[feature], hashed.starts[feature] + hashed.sizes[feature]]
        )
        for rank in np.setdiff1d(np.arange(first, stop), ranks).tolist():
            yield Line(term, kind, f"{term} is hashed to bucket {self.buckets[rank]}", self.hashed[rank])
        yield Line(term, kind, f"{term} is anything else", np.zeros(self.model.outputs))

    def _known(self, field: int) -> tuple[np.ndarray, list[str]]:
        """The keys of a field that can be put in words, and their conditions."""
        encoder, number = self.encoder, field - len(self.encoder.categories)
        if number < 0:
            return self._values(field)
        if field in encoder.lists:
            return np.zeros(0, np.uint64), []
        if field < encoder.lists.start:
            codes = np.unique(encoder.bins.coarse_bins[number, : encoder.bins.sizes[number]])
            return codes.astype(np.uint64), [self.rules.coarse_bin(number, code) for code in codes.tolist()]
        place, resolution = divmod(field - encoder.lists.stop, len(SHIFTS))
        codes = np.arange((len(encoder.fine_bins.edges[place]) >> SHIFTS[resolution]) + 2)
        return codes.astype(np.uint64), [self.rules.fine_bin(place, resolution, code) for code in codes.tolist()]

    def _values(self, category: int) -> tuple[np.ndarray, list[str]]:
        column, levels = self.encoder.categories[category].column, self.encoder.levels
        texts = [None, *self.model.distributions.values.get(column.name, [])]
        texts += [
            text for own, some in zip(levels.categories, levels.texts, strict=True) if own == category for text in some
        ]
        keys = text_keys(pa.array(texts, pa.string()), column.normalization, self.model.converter.notation)
        firsts = sorted(np.unique(keys, return_index=True)[1].tolist(), key=lambda at: (texts[at] is None, texts[at]))
        return keys[firsts], [equals(column.name, texts[at]) for at in firsts]
