"""The bounded sample on the driver, from which the hold-out, bins, crosses and first penalties are chosen."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy.optimize import brentq

from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.holdout.observations import Observations
from gbdtlr_spark.holdout.selector import Examples, Selector
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.converter import Converter, concatenated
from gbdtlr_spark.values.row_hash import uniform
from gbdtlr_spark.values.text import dictionary_encoded

_VALUES, _FEWEST_ROWS, _MOST_ROWS = 12_000_000, 10_000, 300_000  # the values take about a gigabyte, with their uses
_SAMPLE_SALT = 3


def sample_size(values_per_row: float) -> int:
    return int(np.clip(_VALUES // values_per_row, _FEWEST_ROWS, _MOST_ROWS))


def class_chances(rows: np.ndarray, size: float) -> np.ndarray:
    """The chance to draw a row of each class. A rare class is kept whole, or up to half of an even share."""
    if rows.sum() <= size:
        return np.ones(len(rows))
    least = np.minimum(1.0, size / (2 * len(rows)) / np.maximum(rows, 1))
    return np.maximum(least, brentq(lambda common: np.maximum(least, common) @ rows - size, 0.0, 1.0))


@dataclass(frozen=True)
class Drawing:
    """The user's validation rows have a budget of their own, so that many training rows do not thin them."""

    training: np.ndarray  # the chance of each class's training rows
    given: np.ndarray  # and of its validation rows
    seed: int

    def chances(self, batch: Batch) -> np.ndarray:
        return np.where(batch.given, self.given[batch.labels], self.training[batch.labels])

    def __call__(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        drawn = (each.take(np.flatnonzero(_draws(each.keys(self.seed)) < self.chances(each))) for each in batches)
        return iter(gathered(map(_compact, filter(len, drawn))))


def _draws(keys: np.ndarray) -> np.ndarray:
    return uniform(keys, _SAMPLE_SALT)


def _compact(batch: Batch) -> Batch:
    """Without the dictionaries' values that no drawn row has."""
    arrays = [dictionary_encoded(each) if pa.types.is_dictionary(each.type) else each for each in batch.values.columns]
    return replace(batch, values=pa.record_batch(arrays, batch.values.schema.names))


def gathered(batches: Iterable[Batch]) -> list[Batch]:
    """One batch of training rows and then those of validation rows, whose types may differ. Each is in order."""
    alike: dict[tuple[bool, pa.Schema], list[Batch]] = {}
    for batch in batches:
        for given in np.unique(batch.given).tolist():
            own = batch if batch.given.all() == batch.given.any() else batch.take(np.flatnonzero(batch.given == given))
            alike.setdefault((given, batch.values.schema), []).append(own)
    joined = (Batch.joined(alike[key]) for key in sorted(alike, key=lambda key: key[0]))
    return [batch.take(np.argsort(batch.positions)) for batch in joined]


@dataclass(frozen=True)
class Sample:
    """In the order of the rows' places, so fitting rows come first and held-out ones last."""

    converter: Converter
    converted: list[pa.Array]  # by column
    observations: Observations
    positions: np.ndarray
    chances: np.ndarray  # with which each class's fitting rows were drawn
    balance: np.ndarray  # by class: what the regression multiplies the weights by, in exchange for an offset
    learned_weight: float  # of all the rows that the final fit learns

    @classmethod
    def of(cls, drawn: Sequence[Batch], drawing: Drawing, selector: Selector, balance: np.ndarray) -> "Sample":
        parts, rows, first = [], [], 0
        for batch in drawn:
            chances = drawing.chances(batch)
            for own, observations in selector.observations(batch):
                parts.append(replace(observations, chances=chances[own]))
                rows.append(first + own)
            first += len(batch)
        observations = Observations.joined(parts)
        order = np.argsort(observations.places, kind="stable")
        taken = np.concatenate(rows)[order]
        columns = zip(*map(selector.converted, drawn), strict=True)
        converted = [(each[0] if len(each) == 1 else concatenated(each)).take(taken) for each in columns]
        positions = np.concatenate([batch.positions for batch in drawn])[taken]
        is_learned = (observations.places < 1) | selector.split.learns_held_rows
        learned_weight = float(observations.true_weights[is_learned].sum())
        return cls(
            selector.converter, converted, observations[order], positions, drawing.training, balance, learned_weight
        )

    def __len__(self) -> int:
        return len(self.observations)

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.converter.columns

    @property
    def classes(self) -> int:
        return len(self.chances)

    @cached_property
    def all(self) -> Examples:
        rows = replace(self.converter.rows(self.converted), periods=self.observations.periods)
        return Examples(rows, self.observations, False)

    @cached_property
    def fit(self) -> Examples:
        return self.all[: int(self.observations.places.searchsorted(1.0))]

    @cached_property
    def held(self) -> Examples:
        return replace(self.all[len(self.fit) :], held=True)

    @cached_property
    def uniform(self) -> Examples:
        """The rows that would have been drawn whatever their labels."""
        return self.all[np.flatnonzero(_draws(self.observations.keys) < self.chances.min())]

    @property
    def growth(self) -> float:
        """How many of the table's rows there are for each of the sample's."""
        return float(np.mean(1 / self.observations.chances))


def offsets_for(chances: np.ndarray) -> np.ndarray:
    """What drawing each class at its chance adds to the margins. A fit with these offsets is calibrated on all rows."""
    logs = np.log(chances)
    return (logs[1:] - logs[0] if len(logs) == 2 else logs - logs.mean())[None, :]
