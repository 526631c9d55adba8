"""Choosing crosses, greedily, by the evidence that their cells explain what a linear model misses."""

import heapq
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.features.hashing import MOST_FIELDS
from gbdtlr_spark.linear.loss import hessian_diagonal, loss_and_gradient
from gbdtlr_spark.tuning.fields import Cross, Fields, Groups
from gbdtlr_spark.tuning.regression import SampleRegression

ENOUGH_EVIDENCE = 3.0  # in nats: odds of twenty to one

_MOST_FIELDS = 40  # the pairs grow as its square
_RIDGES = np.array([2.0, 8.0, 32.0, 128.0])  # the priors that are tried, from large effects to faint ones
_CLASSES = 3  # the most uncertain ones; each costs as much as a binary search


class Budget(NamedTuple):
    crosses: int
    cells: float = np.inf  # the most in one cross


class Evidence(NamedTuple):
    nats: float  # the log Bayes factor for a weight in each cell, against none
    ridge: float  # of the prior under which it is largest


@compiled
def _log_bayes_factors(sums: np.ndarray, ridges: np.ndarray) -> np.ndarray:
    """Under each prior, from each cell's sum of gradients and of their squares.

    Squared gradients stand in for the Hessian. So a cell of one row, or of rows that the base has already fitted by
    their ids, is no evidence either way.
    """
    factors = np.zeros(len(ridges))
    widenings = np.ones(len(ridges))  # a product, so that few logarithms are taken
    for cell in range(len(sums)):
        gradient, squares = sums[cell, 0], sums[cell, 1]
        for at in range(len(ridges) if squares else 0):
            factors[at] += gradient * gradient / (squares + ridges[at])
            widenings[at] *= (squares + ridges[at]) * (1 / ridges[at])
            if widenings[at] > 1e200:
                factors[at] -= np.log(widenings[at])
                widenings[at] = 1.0
    return (factors - np.log(widenings)) / 2


class Residuals:
    """Each fitting row's gradient, kept up to date as crosses are taken."""

    def __init__(self, base: SampleRegression, counts: np.ndarray) -> None:
        self.labels, self.weights, self.counts = base.fit_block.labels, base.fit_block.weights, counts
        self.margins = base.fit_block.margins(base.coefficients)
        self.outputs = np.argsort(-self.weights @ hessian_diagonal(self.margins))[:_CLASSES]
        self._update()

    def _update(self) -> None:
        _, gradients = loss_and_gradient(self.margins, self.labels)
        weighted = (gradients * self.weights[:, None]).T[self.outputs]
        self.terms = np.stack([weighted, weighted**2 / self.counts, weighted * (self.counts == 1)], axis=-1)

    def evidence(self, groups: Groups) -> Evidence:
        factors = np.sum([_log_bayes_factors(groups.sums(terms), _RIDGES) for terms in self.terms], axis=0)
        return Evidence(float(factors.max()), float(_RIDGES[factors.argmax()]))

    def absorb(self, groups: Groups) -> None:
        """Half of a Newton step, since a later fit shares the effect among all features that can explain it."""
        ridge = self.evidence(groups).ridge
        for output, terms in zip(self.outputs, self.terms, strict=True):
            gradients, squares = groups.sums(terms).T
            self.margins[:, output] -= 0.5 * groups.by_row(gradients / (squares + ridge))
        self._update()


def strongest_fields(fields: Fields, strengths: np.ndarray) -> list[int]:
    """`strengths` are those of the categories and the numbers. Lists always take part."""
    order = [*fields.encoder.lists, *np.argsort(-strengths, kind="stable").tolist()]
    return [field for field in order[: 4 * _MOST_FIELDS] if fields[field].count > 1][:_MOST_FIELDS]


def choose_crosses(residuals: Residuals, fields: Fields, usable: list[int], budget: Budget) -> list[Cross]:
    """Pairs compete. Each cross that is taken brings in its finer resolutions, and the triples around it.

    Then the best failures bring in their finer resolutions too, since a fine pattern can hide in coarse bins.
    """
    if not budget.crosses:
        return []
    chosen: list[Cross] = []
    weighed: dict[Cross, float] = {}
    queue: list[tuple[float, int, Cross]] = []  # the evidence, negated; how many were chosen when it was weighed

    def weigh(cross: Cross) -> None:
        groups = fields.groups(cross)
        weighed[cross] = residuals.evidence(groups).nats if groups.count <= budget.cells else -np.inf
        heapq.heappush(queue, (-weighed[cross], len(chosen), cross))

    pairs = [fields.cross(*pair) for pair in combinations(sorted(usable), 2)]
    for cross in filter(None, [*pairs, *(finer for field in usable for finer in fields.finer((field,)))]):
        weigh(cross)
    failures_left = budget.crosses
    while queue and failures_left and len(chosen) < budget.crosses:
        _, weighed_at, cross = heapq.heappop(queue)
        related: list[Cross | None] = [*fields.finer(cross)]
        if weighed[cross] <= ENOUGH_EVIDENCE:
            failures_left -= 1
        elif weighed_at < len(chosen):  # evidence mostly falls as crosses are taken, so only the leader is redone
            weigh(cross)
            continue
        else:
            residuals.absorb(fields.groups(cross))
            chosen.append(cross)
            related += [fields.cross(*cross, field) for field in usable if len(cross) < MOST_FIELDS]
        for other in filter(None, related):
            if other not in weighed:
                weigh(other)
    return chosen
