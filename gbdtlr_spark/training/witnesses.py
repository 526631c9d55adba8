"""The rows by which a new model will recognise its training input: see `learning/witnesses.py`."""

from dataclasses import replace
from functools import partial

import numpy as np

from gbdtlr_spark.holdout.selector import Examples
from gbdtlr_spark.learning.labelled import Labelled
from gbdtlr_spark.learning.witnesses import RowHasher, Sightings, occurrences
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.spark.partitions import Partitions


def sightings_in_training(model: Model, held: Examples, examples: Partitions[Examples], unit: float) -> Sightings:
    """The sample's held-out rows are the candidates. They are counted in all rows, since a sample splits up copies."""
    hasher = RowHasher(model)
    candidates = Sightings.of(model.learning, _hashes(hasher, unit, held), held.observations.times)
    counting = partial(_occurrences, hasher, unit, candidates.hashes)
    counts = examples.joined(at_most=examples.cores).map(partial(map, counting)).reduce(np.add)
    assert counts is not None
    return replace(candidates, counts=counts)


def _occurrences(hasher: RowHasher, unit: float, wanted: np.ndarray, examples: Examples) -> np.ndarray:
    return occurrences(wanted, _hashes(hasher, unit, examples))


def _hashes(hasher: RowHasher, unit: float, examples: Examples) -> np.ndarray:
    """With the weights as they were read."""
    known, no_conversions = examples.observations, np.full(len(examples), np.nan)
    return hasher(Labelled(examples.rows, known.labels, known.plain_weights * unit, known.times, no_conversions))
