"""The data-parallel objective: weights are broadcast, each partition sums its blocks, and the sums are added.

Tasks split the rows. Where the model is wide and the tasks are many, reducers also split the columns: each adds up one
range of every task's gradient. A sum then crosses the network once, and the driver receives one gradient in all.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.columns import ColumnSet
from gbdtlr_spark.linear.gradient_sum import GradientAggregator
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.spark.partitions import DIRECT_BYTES, Partitions, Step

_FEW_TASKS = 4


def used_columns(blocks: Partitions[Block], width: int) -> ColumnSet:
    sets = blocks.map(partial(map, lambda block: ColumnSet.of(block.columns, width)))
    found = sets.reduce(ColumnSet.__or__, value_bytes=width // 8)
    return ColumnSet.of(np.array([INTERCEPT]), width) if found is None else found


class _Balancer:
    """Gives cached values in about one task for each core that exists now."""

    def __init__(self, cached: Partitions[Any], caches: ExitStack) -> None:
        self._cached = cached
        self._caches = caches
        self._cores = 0

    def values(self) -> Partitions[Any]:
        if (cores := self._cached.cores) > self._cores:
            self._balanced = self._caches.enter_context(self._cached.balanced())
            self._cores = cores
        return self._balanced


class DistributedObjective:
    """An `Objective` over cached blocks. Coefficients have one line for each `used` column."""

    def __init__(self, blocks: Partitions[Any], used: ColumnSet, caches: ExitStack) -> None:
        self.used = used
        self._balancer = _Balancer(blocks, caches)
        self._prepare: Step = iter
        self._renumber = partial(_renumbered, caches.enter_context(blocks.broadcast(used)))

    def prepared_by(self, prepare: Callable[[Any], Block]) -> "DistributedObjective":
        """The objective over what `prepare` makes of each cached value, such as a block with other weights."""
        other = copy(self)
        other._prepare = partial(map, prepare)
        return other

    @property
    def blocks(self) -> Partitions[Block]:
        """With their columns numbered as the coefficients are."""
        return self._balancer.values().map(self._prepare).map(self._renumber)

    def __call__(self, coefficients: np.ndarray, with_hessian: bool) -> GradientAggregator:
        blocks = self.blocks
        tasks = blocks.count
        size = tasks * coefficients.nbytes * (1 + with_hessian)
        with blocks.broadcast(coefficients) as weights:
            sums = blocks.map(partial(_gradient_sum, weights, with_hessian))
            if tasks <= _FEW_TASKS or size <= DIRECT_BYTES:
                total = sums.reduce(GradientAggregator.merge)
                return total or GradientAggregator.zero(coefficients.shape, with_hessian)
            count = min(tasks, -(-size // DIRECT_BYTES), len(coefficients))
            ranges = sums.map(partial(_by_range, count)).shuffle(count).map(_added_up).collect()
        return GradientAggregator.joined([each for _, each in sorted(ranges, key=lambda pair: pair[0])])


def _renumbered(used: Callable[[], ColumnSet], blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        ranks = used().ranks(block.columns)
        if ranks.min(initial=0) < 0:
            raise UserError(
                "The input changed while it was being read: a lost partition came back with other rows. Train on "
                "files that stay as they are, and save a DataFrame that uses random numbers or samples first."
            )
        yield replace(block, columns=ranks)


def _gradient_sum(
    weights: Callable[[], np.ndarray], with_hessian: bool, blocks: Iterable[Block]
) -> list[GradientAggregator]:
    sums = GradientAggregator.zero(weights().shape, with_hessian)
    for block in blocks:
        sums.add_block(block, weights())
    return [sums]


def _by_range(count: int, sums: Iterable[GradientAggregator]) -> Iterator[tuple[int, Any]]:
    return ((number, (number, part)) for each in sums for number, part in enumerate(each.split(count)))


def _added_up(parts: Iterable[tuple[int, GradientAggregator]]) -> Iterable[tuple[int, GradientAggregator]]:
    totals: dict[int, GradientAggregator] = {}
    for number, part in parts:
        totals[number] = totals[number].merge(part) if number in totals else part
    return totals.items()
