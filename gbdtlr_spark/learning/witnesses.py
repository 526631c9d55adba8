"""Recognising rows that a model has already learned, from a bounded memory of their hashes.

A time alone cannot tell: rows arrive late, and many share one date. So of each batch that it learns, a model keeps a
few rows that occurred only once, its witnesses. An input that has a batch's witnesses, once each, repeats that batch.
New rows that equal old ones by chance do not pass for it: at most 37% of the witnesses would then occur just once.
"""

from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_spark.learning.labelled import Labelled
from gbdtlr_spark.model.learning_state import LearningState
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.values.row_hash import scrambled

_PER_CLASS, _LATEST, _MOST = 128, 16, 4096  # witnesses of one batch, and of all batches
_FEWEST = 12  # that can prove anything
_ONCE = 0.8  # the share of them that a repeat has just once
_CLASS_SHIFT = np.uint64(56)
_TRAINING = 0  # its number as a batch


class RowHasher:
    """Hashes the values that the model reads, and the row's targets. The class is the highest byte."""

    def __init__(self, model: Model) -> None:
        encoder = model.layout.encoder
        self._has_weights = bool(model.settings.get("data", {}).get("weight_column"))
        self._has_final_labels = model.learning.labels_until is None
        is_read = [source.column.name not in encoder.unused for source in encoder.numbers + encoder.categories]
        is_read += [True, self._has_weights]
        self._factors = (scrambled(np.arange(len(is_read), dtype=np.uint64)) | np.uint64(1)) * np.array(is_read)

    def __call__(self, examples: Labelled) -> np.ndarray:
        own = np.array([examples.times, examples.weights.astype(np.float32)])
        bits = np.concatenate([_bits(examples.rows.numbers), examples.rows.keys, _bits(own)])
        hashes = scrambled(np.einsum("i,ij->j", self._factors, bits)) >> np.uint64(8)
        return hashes | (examples.labels.astype(np.uint64) << _CLASS_SHIFT) if self._has_final_labels else hashes


def _bits(numbers: np.ndarray) -> np.ndarray:
    bits = np.fmax(numbers, -np.finfo(np.float64).max).view(np.uint64)  # NaN has many bit patterns
    return bits ^ (bits >> np.uint64(32))


def occurrences(wanted: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """How often each wanted hash is among the others. Few are, so only those are searched for twice."""
    ordered = np.sort(hashes)
    firsts = ordered.searchsorted(wanted)
    found = np.zeros(len(firsts), np.int64)
    inside = np.flatnonzero(firsts < len(ordered))
    there = inside[ordered[firsts[inside]] == wanted[inside]]
    found[there] = ordered.searchsorted(wanted[there], "right") - firsts[there]
    return found


@dataclass(frozen=True)
class Sightings:
    """What some rows show: how often each of the model's witnesses occurs, and which rows may be the next ones."""

    found: np.ndarray  # by witness
    hashes: np.ndarray  # rising
    counts: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, state: LearningState, hashes: np.ndarray, times: np.ndarray) -> "Sightings":
        return cls._fewer(occurrences(state.witnesses, hashes), hashes, np.ones(len(hashes)), times)

    def merge(self, other: "Sightings") -> "Sightings":
        return self._fewer(
            self.found + other.found,
            np.append(self.hashes, other.hashes),
            np.append(self.counts, other.counts),
            np.append(self.times, other.times),
        )

    @classmethod
    def _fewer(cls, found: np.ndarray, hashes: np.ndarray, counts: np.ndarray, times: np.ndarray) -> "Sightings":
        """The lowest hashes of each class and the latest rows, which are the same however the rows are partitioned."""
        hashes, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
        classes, times = hashes >> _CLASS_SHIFT, times[firsts]
        kept = np.arange(len(hashes)) - classes.searchsorted(classes) < _PER_CLASS
        kept[np.argsort(-times, kind="stable")[:_LATEST]] = True
        return cls(found, hashes[kept], np.bincount(places, counts)[kept], times[kept])

    def seen_until(self, state: LearningState, first: float, last: float) -> float:
        """The time up to which these rows have been learned: −∞ if all are new, and +∞ if no time tells them apart.

        `first` and `last` are the ends of their times, or NaN.
        """
        is_timed = not np.isnan(first)
        if not (self.found.any() or (state.trained_until is not None and first < state.trained_until)):
            return -np.inf
        times = state.witness_times
        expected = (times >= first) & (times <= last) if is_timed else np.isnan(times)
        batches, places = np.unique(state.witness_batches[expected], return_inverse=True)
        found = self.found[expected]
        sizes = np.bincount(places)
        repeats = (sizes >= _FEWEST) & (np.bincount(places, found == 1) >= _ONCE * sizes)
        if not is_timed:  # the same customers may come again next month, but not all with the same labels
            return np.inf if (repeats & (np.bincount(places, found == 0) == 0)).any() else -np.inf
        if repeats.any() and state.learned_until is not None:
            return state.learned_until
        are_other_rows = (sizes[batches == _TRAINING] >= _FEWEST).any()
        if are_other_rows or state.trained_until is None:
            return -np.inf
        return float(np.nextafter(state.trained_until, -np.inf))

    def remembered(self, state: LearningState, is_training: bool = False) -> LearningState:
        """Once there are too many witnesses, every other one of the earlier batches' is forgotten."""
        new = (self.counts == 1) & ~np.isin(self.hashes, state.witnesses[self.found > 0])
        kept = slice(None, None, 2 if len(state.witnesses) + new.sum() > _MOST else 1)
        batch = _TRAINING if is_training else state.witness_batches.max(initial=_TRAINING) + 1
        return replace(
            state,
            witnesses=np.append(state.witnesses[kept], self.hashes[new]),
            witness_times=np.append(state.witness_times[kept], self.times[new]),
            witness_batches=np.append(state.witness_batches[kept], np.full(new.sum(), batch)),
        )
