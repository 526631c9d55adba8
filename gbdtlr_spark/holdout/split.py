"""Each row's place in the order, and its side of the hold-out."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.holdout.orders import ByPosition, ByTime, Method, Order
from gbdtlr_spark.values.row_hash import uniform

Rule = Literal["latest", "share of each count", "given", "none"]

_QUANTILES = 256  # places between them are interpolated
_COUNT_SALT = 2


@dataclass(frozen=True)
class Split:
    order: Order
    rule: Rule  # which observations are held out
    share: float  # of the observations, roughly
    knots: np.ndarray  # rising values of the order
    ranks: np.ndarray  # the share of the observations that lie before each knot
    cut: float  # under the rule "latest", the first value of the order that is held out
    seed: int

    @classmethod
    def of(cls, order: Order, rule: Rule, drawn: Batch, masses: np.ndarray, share: float, seed: int) -> "Split":
        """The cut is the one nearest to `share` that parts no rows of one value. `masses` weigh the drawn rows."""
        values, places = np.unique(order(drawn), return_inverse=True)
        totals = np.bincount(places, masses) / masses.sum()
        before = np.cumsum(totals) - totals
        if len(values) == 1:
            return cls(order, "none" if rule == "latest" else rule, share, np.zeros(1), np.zeros(1), np.inf, seed)
        first_held = int(np.abs(1 - share - before[1:]).argmin()) + 1
        knots = np.union1d(before.searchsorted(np.linspace(0, before[-1], _QUANTILES)), [first_held])
        knots = knots[np.isfinite(values[knots])]
        held_share = 1 - before[first_held] if rule == "latest" else share
        return cls(order, rule, float(held_share), values[knots], before[knots], float(values[first_held]), seed)

    @property
    def method(self) -> Method:
        """As `run.json` names it."""
        if self.rule == "latest":
            return self.order.method
        if self.rule == "share of each count":
            return "random"
        return self.rule

    @property
    def column(self) -> str | None:
        return self.order.column if self.rule == "latest" else None

    @property
    def has_ages(self) -> bool:
        """Whether an early place means an old row."""
        return isinstance(self.order, ByTime | ByPosition)

    @property
    def learns_held_rows(self) -> bool:
        """Whether the final fit has them. The user's own validation rows are never learned."""
        return self.rule not in ("given", "none")

    @property
    def end(self) -> float:
        """The place of the last held-out row."""
        return 1 / (1 - self.share)

    def ranks_of(self, values: np.ndarray) -> np.ndarray:
        """The share of the observations that lie before each value of the order."""
        return np.interp(values, self.knots, self.ranks, left=0.0)

    def sides(self, batch: Batch, counts: np.ndarray) -> tuple["Side", "Side"]:
        """The fitting observations, and the held-out ones."""
        if batch.given.all():  # a table of validation rows need not have the columns of the order
            nothing = np.zeros(len(batch))
            return Side.of(nothing, nothing), Side.of(counts, nothing + 1)
        values = self.order(batch)
        ranks = self.ranks_of(values)
        held = self._held(batch, values, counts)
        if self.rule == "latest":
            fit_places = held_places = ranks * self.end
        else:
            fit_places, held_places = ranks, 1 + ranks * (self.end - 1)
        fit = Side.of(counts - held, np.minimum(fit_places, np.nextafter(1, 0)))
        return fit, Side.of(held, np.maximum(held_places, 1.0))

    def _held(self, batch: Batch, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """How many of each row's observations are held out."""
        if self.rule == "latest":
            return counts * (values >= self.cut)
        if self.rule == "share of each count":
            from scipy.stats import binom  # half a second to import, and seldom needed

            return binom.isf(uniform(batch.keys(self.seed), _COUNT_SALT), counts, self.share)
        return counts * batch.given


@dataclass(frozen=True)
class Side:
    """The rows of a batch that have observations on one side of the hold-out."""

    rows: np.ndarray
    counts: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray, places: np.ndarray) -> "Side":
        rows = np.flatnonzero(counts)
        return cls(rows, counts[rows], places[rows])
