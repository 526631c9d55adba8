"""What a stream holds each batch against: whether its rows can be trusted, and whether learning has done harm."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gbdtlr_spark.learning.labelled import Labelled
from gbdtlr_spark.linear.loss import class_probabilities
from gbdtlr_spark.metrics.accumulator import COARSE, MetricsAccumulator
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.stability import GroupCounts, broken_columns
from gbdtlr_spark.model.value import Model

ENOUGH_ROWS = 1_000  # to judge by. Fewer may all come from one new ad, or from one user
_FEW_ROWS = 100
_STALLED_SHARE, _FEWEST_EXPECTED = 0.05, 30  # of a class's expected rows
_RANKING_KEPT, _STANDARD_ERRORS = 0.25, 4
_WORSE = 10.0  # in log-likelihood: the rows are e^10 times as likely by the gated model
_ALLOWANCE = 0.001  # of the loss


@dataclass(frozen=True)
class Findings:
    """Sums over rows that have not been learned yet, which add up with `+`."""

    groups: GroupCounts
    observed: np.ndarray  # rows by class
    expected: np.ndarray  # by class, as the stream's model has it
    gated: MetricsAccumulator

    @classmethod
    def of(cls, gated: Model, predictor: Predictor, examples: Labelled, margins: np.ndarray) -> "Findings":
        """`margins` are the stream's model's."""
        return cls(
            GroupCounts.of(gated.distributions, examples.rows),
            np.bincount(examples.labels, examples.weights, len(gated.labels)) / gated.learning.row_weight,
            examples.weights @ class_probabilities(margins) / gated.learning.row_weight,
            MetricsAccumulator.of(predictor.margins(examples.rows), examples.labels, examples.weights, COARSE),
        )

    def __add__(self, other: "Findings") -> "Findings":
        return Findings(
            self.groups + other.groups,
            self.observed + other.observed,
            self.expected + other.expected,
            self.gated.merge(other.gated),
        )


class Guard:
    """Refuses rows in which a column has broken, a class has all but vanished, or the labels have lost their rows.

    A model that learned such rows would soon predict them better than the gated one, so no comparison could tell.
    """

    def __init__(self, gated: Model, auc: float | None) -> None:
        """`auc` is the gated model's own, on record."""
        self._gated, self._auc = gated, auc or 0.5
        self._gathered: Findings | None = None  # small batches, until they are enough
        self._verdict: list[str] = []

    def objections(self, batch: Findings) -> list[str]:
        rows = batch.groups.rows
        self._gathered = batch if self._gathered is None or rows >= ENOUGH_ROWS else self._gathered + batch
        if self._gathered.groups.rows >= ENOUGH_ROWS:
            self._verdict, self._gathered = list(self._faults(self._gathered)), None
        if self._verdict and _FEW_ROWS <= rows < ENOUGH_ROWS:  # too few to be suspected, but enough to be cleared
            return list(self._faults(batch))
        return self._verdict

    def _faults(self, findings: Findings) -> Iterator[str]:
        yield from broken_columns(self._gated, findings.groups)
        for label, observed, expected in zip(
            self._gated.labels.texts, findings.observed, findings.expected, strict=True
        ):
            if expected >= _FEWEST_EXPECTED and observed < _STALLED_SHARE * expected:
                yield f"{observed:,.0f} labels are {label!r}, where {expected:,.0f} were expected"
        if (auc := findings.gated.metrics()["auc"]) is not None:
            positives = findings.gated.positives or 1
            error = np.sqrt((1 / positives + 1 / max(findings.groups.rows - positives, 1)) / 12)
            if auc + _STANDARD_ERRORS * error < 0.5 + _RANKING_KEPT * (self._auc - 0.5):
                yield f"the gated model's AUC is {auc:.3f}, against {self._auc:.3f}, as if the labels were mixed up"


def excess_after(excess: float, loss: float, gated_loss: float) -> float:
    """A CUSUM (Page 1954) of summed losses: by how much the stream's model has lately done worse than the gated one."""
    return float(np.clip(excess + (1 - _ALLOWANCE) * loss - gated_loss, 0.0, 2 * _WORSE))


def is_worse(excess: float) -> bool:
    return excess > _WORSE
