"""The fields that crosses are made of, as groups of the sample's rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.features.bins import SHIFTS
from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.features.hashing import FIELD_FACTORS
from gbdtlr_spark.holdout.dependence import NEIGHBOURS
from gbdtlr_spark.values.rows import Items, Rows

Cross = tuple[int, ...]  # of fields: a list first, then the others in rising order

FINER = 2.5  # times the bins, for a resolution to count as another

_MOST_GROUPS = 2**17  # their sums stay in the cache; more cells are hashed into so many


@dataclass(frozen=True)
class Groups:
    """Which group each row is in; or with `items`, each item of a list."""

    codes: np.ndarray
    count: int
    items: Items | None = None
    rows: np.ndarray | None = None  # each item's

    @classmethod
    def of(cls, keys: np.ndarray, items: Items | None = None) -> "Groups":
        coded = pa.array(keys).dictionary_encode()
        rows = None if items is None else items.rows
        return cls(coded.indices.to_numpy().astype(np.int64), len(coded.dictionary), items, rows)

    def crossed(self, other: "Groups") -> "Groups":
        """`other` is no list."""
        others = other.codes if self.rows is None else other.codes.take(self.rows)
        most = _MOST_GROUPS * (1 if self.items is None else 8)
        count = self.count * other.count
        shift = 0 if count <= most else 65 - most.bit_length()
        return replace(self, codes=_crossed(self.codes, others, other.count, shift), count=min(count, most))

    def sums(self, terms: np.ndarray) -> np.ndarray:
        """(groups, 2): each group's sum of gradients, and that sum's variance under no effect.

        `terms` has for each row its gradient, the variance of that, and the gradient again if neighbours may share it.
        """
        return _sums(self.codes, self.count, terms, self.rows, None if self.items is None else self.items.values)

    def by_row(self, weights: np.ndarray) -> np.ndarray:
        taken = weights.take(self.codes)
        return taken if self.items is None else self.items.sums(taken[:, None])[:, 0]


@compiled
def _crossed(codes: np.ndarray, others: np.ndarray, other_count: int, shift: int) -> np.ndarray:
    """With a `shift`, the cells are hashed into the bits that it leaves."""
    factor = FIELD_FACTORS[0] if shift else np.uint64(1)
    cells = np.empty(len(codes), np.int64)
    for row in range(len(codes)):
        cells[row] = np.uint64(codes[row] * other_count + others[row]) * factor >> np.uint64(shift)
    return cells


@compiled
def _sums(
    codes: np.ndarray, count: int, terms: np.ndarray, rows: np.ndarray | None, values: np.ndarray | None
) -> np.ndarray:
    """The variance is cluster-robust: a group's rows that are neighbours count as one, whose gradient is their sum."""
    sums = np.zeros((count, 4))  # the last two: the current cluster's gradient, and the row at which it ends
    for at in range(len(codes)):
        own = sums[np.uint64(codes[at])]
        row = at if rows is None else rows[at]
        value = 1.0 if values is None else values[at]
        is_near = row < own[3]
        cluster, shared = own[2] * is_near, terms[row, 2] * value
        own[0] += terms[row, 0] * value
        own[1] += terms[row, 1] * (value * value) + 2 * cluster * shared
        own[2] = cluster + shared
        own[3] = own[3] if is_near else row + NEIGHBOURS
    return sums[:, :2]


class Fields:
    def __init__(self, encoder: Encoder, rows: Rows) -> None:
        self.encoder, self.rows, self.keys = encoder, rows, encoder.field_keys(rows)
        self._groups: dict[int, Groups] = {}

    def __getitem__(self, field: int) -> Groups:
        if field not in self._groups:
            items = self.rows.lists[field - self.encoder.lists.start] if field in self.encoder.lists else None
            self._groups[field] = Groups.of(self.keys[field] if items is None else items.keys, items)
        return self._groups[field]

    def groups(self, cross: Cross) -> Groups:
        groups = self[cross[0]]
        for field in cross[1:]:
            groups = groups.crossed(self[field])
        return groups

    @cached_property
    def _resolutions(self) -> dict[int, list[int]]:
        """For a field of a number: all of that number's fields, from the coarsest to the finest."""
        encoder, found = self.encoder, dict[int, list[int]]()
        for place, (number, edges) in enumerate(zip(encoder.fine_bins.numbers, encoder.fine_bins.edges, strict=True)):
            first, coarse = encoder.lists.stop + place * len(SHIFTS), int(encoder.bins.coarse_bins[number].max())
            finer = [first + step for step, shift in enumerate(SHIFTS) if 1 + (len(edges) >> shift) >= FINER * coarse]
            own = [len(encoder.categories) + number, *finer]
            found |= dict.fromkeys(own, own)
        return found

    def cross(self, *fields: int) -> Cross | None:
        """None if they cannot go together: two lists, or one number twice."""
        lists = self.encoder.lists
        distinct = {lists.start if each in lists else self._resolutions.get(each, [each])[0] for each in fields}
        return (
            tuple(sorted(fields, key=lambda each: (each not in lists, each))) if len(distinct) == len(fields) else None
        )

    def finer(self, cross: Cross) -> Iterator[Cross]:
        """With one of its numbers at any finer resolution."""
        for field in cross:
            own = self._resolutions.get(field, [field])
            for other in own[own.index(field) + 1 :]:
                yield self._with(cross, field, other)

    def _with(self, cross: Cross, old: int, *new: int) -> Cross:
        return self.cross(*(each for each in cross if each != old), *new) or cross
