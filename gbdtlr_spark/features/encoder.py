"""From rows to the codes that trees and weights see."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gbdtlr_spark.features.bins import MISSING_BIN, SHIFTS, Bins, FineBins, Levels
from gbdtlr_spark.features.hashing import NO_FIELD, HashedFeatures
from gbdtlr_spark.features.statistics import OF_LABEL, TargetStatistics
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.pickling import WithoutCaches
from gbdtlr_spark.values.rows import Items, Rows, Source, category_sources, list_sources, number_sources


@dataclass(frozen=True)
class Codes:
    bins: np.ndarray  # (numbers, rows) uint8
    tree_inputs: np.ndarray  # (`Encoder.tree_inputs`, rows) uint8
    buckets: np.ndarray  # (`Encoder.single`, rows) int32
    items: list[tuple[Items, np.ndarray]]  # for each of `Encoder.listed`: its list, and each item's bucket


@dataclass(frozen=True)
class Encoder(WithoutCaches):
    columns: tuple[Column, ...]
    bins: Bins
    levels: Levels
    hashed: HashedFeatures
    fine_bins: FineBins = field(default_factory=FineBins)
    statistics: TargetStatistics = field(default_factory=TargetStatistics)
    training_only: tuple[str, ...] = ()  # columns that have weights, but that scoring reads as missing
    increasing: tuple[str, ...] = ()  # columns whose rise never lowers the probability
    decreasing: tuple[str, ...] = ()

    @cached_property
    def numbers(self) -> list[Source]:
        return number_sources(self.columns)

    @cached_property
    def categories(self) -> list[Source]:
        return category_sources(self.columns)

    @cached_property
    def lists(self) -> range:
        """Which fields are lists. Those before them are categories and coarse bins, and those after them fine bins."""
        first = len(self.categories) + len(self.numbers)
        return range(first, first + len(list_sources(self.columns)))

    @cached_property
    def fields(self) -> list[Source]:
        """What ids and crosses are made of."""
        fine = [self.numbers[number] for number in self.fine_bins.numbers for _ in SHIFTS]
        return self.categories + self.numbers + list_sources(self.columns) + fine

    @cached_property
    def tree_inputs(self) -> list[list[Source]]:
        """What the forest's features come from: bins, then levels, then two for each statistic."""
        own = self.numbers + [self.categories[category] for category in self.levels.categories]
        inputs = [[source] for source in own]
        for fields, number in zip(self.statistics.fields, self.statistics.numbers, strict=True):
            measured = [] if number == OF_LABEL else [self.numbers[number]]
            inputs += [measured + self.sources_of(fields), self.sources_of(fields)]
        return inputs

    @cached_property
    def directions(self) -> np.ndarray:
        """For each tree input: 1 if it is increasing, -1 if it is decreasing, and otherwise 0."""
        names = [source.column.name for source in self.numbers]
        directions = np.zeros(len(self.tree_inputs), np.int8)
        directions[: len(names)] = [(name in self.increasing) - (name in self.decreasing) for name in names]
        return directions

    def sources_of(self, fields: np.ndarray) -> list[Source]:
        return [self.fields[each] for each in fields if each != NO_FIELD]

    @cached_property
    def listed(self) -> np.ndarray:
        """The hashed features that have a list, which is always their first field, and so a bucket for each item."""
        return np.flatnonzero(np.isin(self.hashed.fields[:, 0], self.lists))

    @cached_property
    def single(self) -> np.ndarray:
        """The hashed features that have one bucket in each row."""
        return np.setdiff1d(np.arange(len(self.hashed)), self.listed)

    @cached_property
    def unused(self) -> frozenset[str]:
        """The columns whose values change no code: constants, ids that never repeat, and `training_only`."""
        pairs = zip(self.numbers, self.bins.edges, self.bins.missing, strict=True)
        sources = [source for source, edges, bin in pairs if len(edges) or bin == MISSING_BIN]
        sources += [self.categories[each] for each in self.levels.categories] + self.sources_of(self._fields_in_use)
        used = {source.column.name for source in sources}
        used -= set(self.training_only)
        return frozenset({column.name for column in self.columns} - used if used else self.training_only)

    @cached_property
    def _fields_in_use(self) -> np.ndarray:
        return np.union1d(self.hashed.fields, self.statistics.fields)

    @cached_property
    def _fine_in_use(self) -> np.ndarray:
        return self._fine_among(self._fields_in_use)

    @cached_property
    def _fine_of_statistics(self) -> np.ndarray:
        return self._fine_among(self.statistics.fields)

    def _fine_among(self, fields: np.ndarray) -> np.ndarray:
        return np.unique((fields[fields >= self.lists.stop] - self.lists.stop) // len(SHIFTS)).astype(np.int64)

    @cached_property
    def _single(self) -> HashedFeatures:
        return self.hashed.select(self.single)

    def field_keys(self, rows: Rows, bins: np.ndarray | None = None) -> np.ndarray:
        """(fields + 1, rows) uint64. Lists have zeros, as has the last line, which stands for `NO_FIELD`.

        `bins` are the rows' own. Given those, fine bins that no feature uses are left at zero too.
        """
        if bins is None:
            return self._keys(rows, self.bins.codes(rows.numbers), np.arange(len(self.fine_bins.numbers)))
        return self._keys(rows, bins, self._fine_in_use)

    def statistic_keys(self, rows: Rows, bins: np.ndarray) -> np.ndarray:
        """`field_keys`, with only the fine bins that the target statistics use."""
        return self._keys(rows, bins, self._fine_of_statistics)

    def _keys(self, rows: Rows, bins: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        keys = np.zeros((len(self.fields) + 1, len(rows)), np.uint64)
        keys[: len(rows.keys)] = rows.keys
        keys[len(rows.keys) : self.lists.start] = self.bins.coarse_of(bins)
        self.fine_bins.fill(keys[self.lists.stop : -1], rows.numbers, wanted)
        return keys

    def items_of(self, fields: np.ndarray, rows: Rows, keys: np.ndarray) -> tuple[Items, list[np.ndarray]]:
        """For a feature with a list: that list, and the keys of the feature's fields for each item."""
        items = rows.lists[fields[0] - self.lists.start]
        return items, [
            items.keys,
            *(keys[each].repeat(np.diff(items.bounds)) for each in fields[1:] if each != NO_FIELD),
        ]

    def encode(self, rows: Rows) -> Codes:
        bins = self.bins.codes(rows.numbers)
        keys = self.field_keys(rows, bins)
        items = []
        for feature in self.listed:
            own, lines = self.items_of(self.hashed.fields[feature], rows, keys)
            items.append((own, self.hashed.of_one(feature, *lines)))
        return Codes(bins, self._tree_codes(rows, bins, keys), self._single.of(keys), items)

    def tree_codes(self, rows: Rows) -> np.ndarray:
        """`Codes.tree_inputs` alone."""
        bins = self.bins.codes(rows.numbers)
        return self._tree_codes(rows, bins, self.statistic_keys(rows, bins))

    def _tree_codes(self, rows: Rows, bins: np.ndarray, keys: np.ndarray) -> np.ndarray:
        inputs = [bins, self.levels.codes(rows.keys)]
        if len(self.statistics):
            inputs.append(self.statistics.of(keys, bins, rows.periods))
        return np.concatenate(inputs)
