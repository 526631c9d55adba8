"""Choosing crosses, greedily, by the evidence that their cells explain what a linear model misses."""

import heapq
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gbdtlr_spark.features.slots import MOST_PARTS
from gbdtlr_spark.linear.loss import bend, loss_and_slope
from gbdtlr_spark.tuning.local_fit import LocalFit

Cross = tuple[int, ...]

_MOST_VIEWS = 40
_MOST_CELLS = 2**17
_RIDGES = np.array([2.0, 8.0, 32.0])[:, None]
_ENOUGH_EVIDENCE = 3.0  # in nats, for each of the fitting rows' worth of chance: see `_Residuals.evidence`
_CLASSES = 3


@dataclass(frozen=True)
class Cells:
    """Which group each row is in."""

    codes: np.ndarray
    count: int

    @classmethod
    def of(cls, keys: np.ndarray) -> "Cells":
        distinct, codes = np.unique(keys, return_inverse=True)
        return cls(codes, len(distinct))

    def crossed(self, other: "Cells") -> "Cells":
        codes = self.codes * other.count
        codes += other.codes
        if self.count * other.count <= _MOST_CELLS:
            return Cells(codes, self.count * other.count)
        scattered = codes.view(np.uint64)
        scattered *= np.uint64(0x9E3779B97F4A7C15)
        scattered >>= np.uint64(65 - _MOST_CELLS.bit_length())
        return Cells(codes, _MOST_CELLS)


class _Residuals:
    """Each fitting row's slope and bend, kept up to date as crosses are taken."""

    def __init__(self, base: LocalFit) -> None:
        self.labels, self.weights = base.fit.labels, base.fit.weights
        self.margins = base.fit.margins(base.coefficients)
        self.outputs = np.argsort(-self.weights @ bend(self.margins))[:_CLASSES]
        self._refresh()

    def _refresh(self) -> None:
        slopes = loss_and_slope(self.margins, self.labels)[1]
        self.slopes = (slopes * self.weights[:, None]).T[self.outputs]
        self.squares = self.slopes**2

    def _sums(self, cells: Cells) -> list[tuple[np.ndarray, np.ndarray]]:
        pairs = zip(self.slopes, self.squares, strict=True)
        return [(np.bincount(cells.codes, g, cells.count), np.bincount(cells.codes, h, cells.count)) for g, h in pairs]

    def evidence(self, cells: Cells) -> tuple[float, float]:
        """The log Bayes factor for one weight in each cell, under the best of a few priors; and that prior.

        Squared slopes stand in for the curvature. So a cell of one row, or of rows that the base has already
        fitted by their ids, is no evidence either way.
        """
        total = np.zeros(len(_RIDGES))
        for slope, spread in self._sums(cells):
            filled = np.flatnonzero(spread)
            slope, spread = slope.take(filled), spread.take(filled)
            total += 0.5 * (slope**2 / (spread + _RIDGES) - np.log1p(spread / _RIDGES)).sum(axis=1)
        return float(total.max()), float(_RIDGES[total.argmax(), 0])

    def absorb(self, cells: Cells, ridge: float) -> None:
        for output, (slope, spread) in zip(self.outputs, self._sums(cells), strict=True):
            self.margins[:, output] -= 0.5 * (slope / (spread + ridge)).take(cells.codes)
        self._refresh()


def choose_crosses(base: LocalFit, views: list[Cells], strengths: np.ndarray, budget: int) -> list[Cross]:
    """Pairs of the strongest views compete, and each pair that is taken brings in the triples around it."""
    usable = [view for view in np.argsort(-strengths, kind="stable").tolist() if views[view].count > 1]
    usable = sorted(usable[:_MOST_VIEWS])
    residuals, chosen = _Residuals(base), list[Cross]()
    queue: list[tuple[float, int, Cross]] = []  # the evidence, negated; how many were chosen when it was weighed
    seen: set[Cross] = set()

    def cells_of(cross: Cross) -> Cells:
        cells = views[cross[0]].crossed(views[cross[1]])
        return cells if len(cross) == 2 else Cells.of(cells.codes).crossed(views[cross[2]])

    def weigh(cross: Cross, cells: Cells) -> None:
        seen.add(cross)
        evidence = residuals.evidence(cells)[0]
        if evidence > _ENOUGH_EVIDENCE:
            heapq.heappush(queue, (-evidence, len(chosen), cross))

    for pair in combinations(usable, 2):
        weigh(pair, cells_of(pair))
    while queue and len(chosen) < budget:
        _, weighed_at, cross = heapq.heappop(queue)
        cells = cells_of(cross)
        if weighed_at < len(chosen):  # evidence mostly falls as crosses are taken, so only the leader is redone
            weigh(cross, cells)
            continue
        residuals.absorb(cells, residuals.evidence(cells)[1])
        chosen.append(cross)
        if len(cross) < MOST_PARTS:
            cells = Cells.of(cells.codes)
            for view in usable:
                triple = tuple(sorted({*cross, view}))
                if triple not in seen:
                    weigh(triple, cells.crossed(views[view]))
    return chosen
