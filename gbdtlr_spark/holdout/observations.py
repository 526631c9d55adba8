"""What training knows of rows besides their features."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from gbdtlr_spark.features.statistics import PERIODS


def periods_of(places: np.ndarray) -> np.ndarray:
    """The fitting rows fall in `PERIODS` equal stretches of the order, and the held-out rows in one more."""
    return np.minimum(places * PERIODS, PERIODS).astype(np.uint8)


@dataclass(frozen=True)
class Observations:
    """A row is one observation or, in a log that is summed to counts, many."""

    labels: np.ndarray  # class numbers
    weights: np.ndarray  # scaled so that the table's average observation weighs 1, which is the penalties' scale
    counts: np.ndarray  # the observations that each row stands for
    chances: np.ndarray  # the probability with which each row was drawn
    places: np.ndarray  # in the order: from 0 up to 1 for fitting rows, and from 1 for held-out ones
    times: np.ndarray  # of the events; NaN if they have none
    keys: np.ndarray  # random bits, for further draws
    plain_weights: np.ndarray  # before the correction for conversions that are still to come
    label_periods: np.ndarray  # in which each label became known: a conversion's may be later than its event's

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | np.ndarray) -> "Observations":
        return Observations(*(getattr(self, each.name)[rows] for each in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Observations"]) -> "Observations":
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    @property
    def true_weights(self) -> np.ndarray:
        """Weights under which these rows stand for all that they were drawn from."""
        return self.weights / self.chances

    @property
    def evidence_weights(self) -> np.ndarray:
        """In the proportions of `true_weights`, but adding up to what was drawn."""
        return self.true_weights * (self.weights.sum() / max(self.true_weights.sum(), 1e-300))

    @property
    def periods(self) -> np.ndarray:
        return periods_of(self.places)

    @property
    def minority(self) -> float:
        """The observations outside the majority class, among all rows. The evidence depends on these."""
        totals = np.bincount(self.labels, self.counts / self.chances, minlength=1)
        return float(totals.sum() - totals.max())


@dataclass(frozen=True)
class Fading:
    """A row's weight falls exponentially with its age."""

    rate: float  # from the last fitting row back to the first, the weight falls by a factor of exp(rate)
    now: float = 1.0  # the place from which age is counted

    def __call__(self, places: np.ndarray) -> np.ndarray:
        """Scaled so that the weights add up to the effective number of rows, (Σ w)² / Σ w²."""
        return np.exp(self.rate * (places - self.now)) * (2 / (1 + np.exp(-self.rate)))

    def derivative(self, places: np.ndarray) -> np.ndarray:
        """By the rate."""
        return self(places) * (places - self.now + 1 / (1 + np.exp(self.rate)))
