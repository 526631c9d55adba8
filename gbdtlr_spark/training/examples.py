"""All rows, converted once and cached. Target statistics, trees and blocks are all made from these."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.holdout.selector import Examples, Selector
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.values.row_hash import scrambled


@dataclass(frozen=True)
class Totals:
    checksum: int  # the sum of a hash of each row's features, label and weight, modulo 2^64
    held_rows: int
    latest_fit: float  # time, or NaN
    latest: float

    @classmethod
    def of(cls, examples: Examples) -> "Totals":
        latest = float(np.fmax.reduce(examples.observations.times))
        return cls(_checksum(examples), len(examples) * examples.held, np.nan if examples.held else latest, latest)

    def merge(self, other: "Totals") -> "Totals":
        return Totals(
            (self.checksum + other.checksum) % 2**64,
            self.held_rows + other.held_rows,
            float(np.fmax(self.latest_fit, other.latest_fit)),
            float(np.fmax(self.latest, other.latest)),
        )


@dataclass(frozen=True)
class AllExamples:
    both: Partitions[Examples]
    totals: Totals

    @classmethod
    def of(cls, batches: Partitions[Batch], selector: Selector, caches: ExitStack) -> "AllExamples":
        both = caches.enter_context(batches.map(partial(_examples, selector)).cached())
        totals = both.map(partial(map, Totals.of)).reduce(Totals.merge)
        assert totals is not None
        return cls(both, totals)

    def side(self, held: bool) -> Partitions[Examples]:
        return self.both.map(partial(_on_side, held))


def _examples(selector: Selector, batches: Iterable[Batch]) -> Iterator[Examples]:
    return (examples for batch in batches for examples in selector.examples(batch))


def _on_side(held: bool, parts: Iterable[Examples]) -> Iterator[Examples]:
    return (examples for examples in parts if examples.held == held)


def _checksum(examples: Examples) -> int:
    rows, observations = examples.rows, examples.observations
    lines = [*rows.numbers.view(np.uint64), *rows.keys, observations.weights.astype(np.float32).view(np.uint32)]
    for items in rows.lists:
        totals = np.append(np.uint64(0), np.cumsum(items.keys))
        lines.append(np.diff(totals[items.bounds]))
    hashes = observations.labels.astype(np.uint64)
    for line in lines:
        hashes ^= line
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    return int(scrambled(hashes).sum())
