"""What a batch of rows is like, and from that, which of them to learn, with what weights and in what steps."""

from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_spark.learning.delays import Delays
from gbdtlr_spark.learning.labelled import Labelled
from gbdtlr_spark.learning.steps import Step, steps_for
from gbdtlr_spark.learning.witnesses import RowHasher, Sightings
from gbdtlr_spark.linear.loss import predictions
from gbdtlr_spark.model.learning_state import LearningState

ALL_NEW = -np.inf


@dataclass(frozen=True)
class Survey:
    """Of bounded size. Those of several partitions can be merged. A time is NaN if no row has one."""

    rows: int
    first: float
    last: float
    last_conversion: float
    sightings: Sightings

    @classmethod
    def of(cls, examples: Labelled, state: LearningState, hasher: RowHasher) -> "Survey":
        times = examples.times
        return cls(
            len(examples),
            float(np.fmin.reduce(times, initial=np.nan)),
            float(np.fmax.reduce(times, initial=np.nan)),
            float(np.fmax.reduce(examples.conversion_times[examples.labels == 1], initial=np.nan)),
            Sightings.of(state, hasher(examples), times),
        )

    def merge(self, other: "Survey") -> "Survey":
        return Survey(
            self.rows + other.rows,
            float(np.fmin(self.first, other.first)),
            float(np.fmax(self.last, other.last)),
            float(np.fmax(self.last_conversion, other.last_conversion)),
            self.sightings.merge(other.sightings),
        )


@dataclass(frozen=True)
class Plan:
    state: LearningState  # before the batch
    survey: Survey
    seen_until: float  # rows up to this time have been learned

    @classmethod
    def of(cls, state: LearningState, survey: Survey, seen_until: float | None = None) -> "Plan":
        """A caller that knows which rows have been learned gives `seen_until`, which may be `ALL_NEW`."""
        if seen_until is None:
            seen_until = survey.sightings.seen_until(state, survey.first, survey.last)
        return cls(state, survey, seen_until)

    @property
    def delays(self) -> Delays | None:
        """As of the latest time that the model or the batch knows of."""
        delays, survey = Delays.of(self.state), self.survey
        return delays and replace(delays, cutoff=float(np.nanmax([delays.cutoff, survey.last, survey.last_conversion])))

    def is_seen(self, examples: Labelled) -> np.ndarray:
        """A row without a time counts as the oldest, as in training."""
        return np.fmax(examples.times, np.finfo(np.float64).min) <= self.seen_until

    def to_learn(self, examples: Labelled, margins: np.ndarray | None) -> Labelled:
        """The new rows. With delays, which need `margins`, also what has come of the others since they were learned."""
        is_seen, before, now = self.is_seen(examples), Delays.of(self.state), self.delays
        if before is None or now is None or margins is None:
            return examples.where(~is_seen)
        learned = is_seen * before.share_by(before.cutoff - examples.times)
        p = predictions(margins)[:, 0]
        weights = now.corrected(examples.labels, examples.weights, examples.times, p, learned)
        was_positive = is_seen & (examples.labels == 1) & ~(examples.conversion_times > before.cutoff)
        return replace(examples, weights=weights).where((weights > 0) & ~was_positive)

    def steps(self, rows: int) -> list[Step]:
        return steps_for(self.state, self.survey.first, self.survey.last, rows)

    def after(self, rows: int) -> LearningState:
        """The state once so many new rows have been learned."""
        state = replace(self.survey.sightings.remembered(self.state), rows=self.state.rows + rows)
        if not np.isnan(self.survey.last):
            known = -np.inf if state.learned_until is None else state.learned_until
            state = replace(state, learned_until=max(self.survey.last, known))
        return replace(state, labels_until=delays.cutoff) if (delays := self.delays) else state
