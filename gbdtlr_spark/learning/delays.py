"""Conversions that come late: how late they come, and the row weights that allow for those still to come.

F(a) is the share of conversions that come within a of their event, and p is a row's chance to convert in the end.
At age a, the row is a positive with chance p F(a). A positive keeps its weight, and a negative's is multiplied by

    F(a) (1 − p) / (1 − p F(a)),

so that the weighted odds are p / (1 − p) at every age. This is the importance weighting of Ktena et al. (2019), for
the delayed feedback of Chapelle (2014). A young row counts for little, and none is thrown away.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from gbdtlr_spark.model.learning_state import LearningState

_KNOTS = 200
_FEWEST_AT_RISK = 20  # positives old enough to show a delay. Longer delays than that are taken not to occur


@dataclass(frozen=True)
class Delays:
    ages: np.ndarray  # rising
    shares: np.ndarray  # F at those ages; the last is 1
    rate: float  # the mean of p
    cutoff: float  # the time at which the labels were known

    @classmethod
    def estimate(
        cls, times: np.ndarray, conversion_times: np.ndarray, labels: np.ndarray, weights: np.ndarray, cutoff: float
    ) -> "Delays":
        """From a sample of rows. `cutoff` is the latest event or conversion time among all rows.

        Young rows can show only short delays. The product-limit estimator for such truncated data (Lynden-Bell 1971)
        allows for that. It uses the positives alone, so a trend in the conversion rate does not bias it.
        """
        is_known = (labels == 1) & np.isfinite(conversion_times - times)
        delays = np.maximum(conversion_times - times, 0.0)[is_known]
        ages, shares = _product_limit(delays, cutoff - times[is_known], weights[is_known])
        found = cls(ages, shares, 0.0, float(cutoff))
        exposure = weights @ found.share_by(cutoff - times)
        return replace(found, rate=float(min(weights @ labels / max(exposure, 1e-300), 1.0)))

    @classmethod
    def of(cls, state: LearningState) -> "Delays | None":
        if state.labels_until is None:
            return None
        return cls(np.array(state.delay_ages), np.array(state.delay_shares), state.conversion_rate, state.labels_until)

    def stored_in(self, state: LearningState) -> LearningState:
        return replace(
            state,
            delay_ages=self.ages.tolist(),
            delay_shares=self.shares.tolist(),
            conversion_rate=self.rate,
            labels_until=self.cutoff,
        )

    def share_by(self, ages: np.ndarray) -> np.ndarray:
        """F. A row without a time counts as old."""
        return np.interp(np.nan_to_num(ages, nan=np.inf), self.ages, self.shares)

    def corrected(
        self,
        labels: np.ndarray,
        weights: np.ndarray,
        times: np.ndarray,
        probabilities: np.ndarray | None = None,
        learned: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """The rows' weights. Without a model's `probabilities`, p is the mean rate, which holds only where p is small.

        `learned` is F at the age at which each row has been learned before. Only what has come since then counts.
        Validation rows from after the cut-off have no age, and count as they are.
        """
        p = np.minimum(self.rate if probabilities is None else probabilities, 1 - 1e-6)
        share = self.share_by(self.cutoff - times)
        is_final = (labels == 1) | (times > self.cutoff)
        return weights * np.where(is_final, 1.0, (share - learned) * (1 - p) / (1 - p * share))


def _product_limit(delays: np.ndarray, ages: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """F at quantiles of the delays. Each knot's F over the next one's is measured on the rows old enough for both."""
    if len(delays) < _FEWEST_AT_RISK:
        return np.zeros(1), np.ones(1)
    longest = min(delays.max(), np.sort(ages)[-_FEWEST_AT_RISK])
    levels = np.append(np.linspace(0, 1, _KNOTS // 2), 1 - np.geomspace(1e-4, 0.1, _KNOTS // 2))
    knots = np.unique(np.append(np.minimum(np.quantile(delays, levels, method="lower"), longest), 0.0))
    ratios = []
    for shorter, longer in pairwise(knots):
        at_risk = (ages >= longer) & (delays <= longer)
        total = weights[at_risk].sum()
        ratios.append(weights[at_risk & (delays <= shorter)].sum() / total if total else 1.0)
    return knots, np.cumprod([1.0, *reversed(ratios)])[::-1]
