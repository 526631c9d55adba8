"""Boosting in rounds, around a backend that grows a few dozen trees at a time.

Each round weights rows by |y − p| under the trees so far. The log-odds of rows so weighted are what those
trees still miss (local case-control sampling; Fithian and Hastie 2014). So the first round sees balanced
classes, later ones see mostly hard rows, and no round builds a lineage that needs a checkpoint directory.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
from scipy.special import expit

from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.linear.loss import loss_and_slope
from gbdtlr_spark.settings.training import Trees
from gbdtlr_spark.trees.forest import Forest
from gbdtlr_spark.tuning.sample import Sample

_ROUND_ROWS = 50_000
_LEAF_RIDGE = 10.0
_WORTH_A_ROUND = 0.005  # of the validation loss
_CLASSES_AT_ONCE = 4


@dataclass(frozen=True)
class Round:
    """What a backend is asked to grow."""

    inputs: np.ndarray  # (features, rows) uint8
    arities: dict[int, int]  # the features that are categories, with their numbers of levels
    labels: np.ndarray  # 0 or 1
    weights: np.ndarray
    count: int
    depth: int
    step: float  # as a share of a Newton step
    seed: int
    feature_share: float
    leaf_rows: int


class Backend(Protocol):
    trees_per_round: int

    def grow(self, round: Round) -> Forest: ...


@dataclass(frozen=True)
class Shape:
    count: int  # for each class
    depth: int
    step: float
    may_stop: bool


@dataclass(frozen=True)
class Boosted:
    forest: Forest
    outputs: np.ndarray  # by tree: which output it was grown for

    def leaf_values(self, outputs: int) -> np.ndarray:
        """(leaves, outputs)"""
        return np.eye(outputs)[np.repeat(self.outputs, self.forest.leaf_sizes)] * self.forest.values[:, None]

    def margins(self, inputs: np.ndarray, outputs: int) -> np.ndarray:
        margins = np.zeros((outputs, inputs.shape[1]))
        for output, first, leaves in zip(
            self.outputs, self.forest.leaf_starts, self.forest.leaves(inputs), strict=True
        ):
            margins[output] += self.forest.values[first:].take(leaves)
        return margins.T


def choose_shape(trees: Trees, sample: Sample) -> Shape:
    classes = len(sample.rates)
    count = 50 if trees.count == "auto" else trees.count
    depth = 5 if trees.depth == "auto" else trees.depth
    step = 0.3 if trees.step == "auto" else trees.step
    return Shape(count, depth, step, trees.count == "auto" and sample.has_held_rows)


def boost(sample: Sample, encoder: Encoder, shape: Shape, backend: Backend, seed: int) -> Boosted:
    """One run of trees for two classes; past two, one for each class against the rest."""
    inputs = encoder.encode(sample.rows).tree_inputs
    arities = {len(encoder.numbers) + place: size for place, size in enumerate(encoder.levels.sizes)}
    targets = [1] if len(sample.rates) == 2 else list(range(len(sample.rates)))
    one_class: Callable[[int], Forest] = partial(_boost_class, sample, inputs, arities, shape, backend, seed)
    with ThreadPoolExecutor(_CLASSES_AT_ONCE) as pool:  # a backend mostly waits for its many small jobs
        forests = list(pool.map(one_class, targets)) if len(targets) > 1 else [one_class(1)]
    return Boosted(Forest.joined(forests), np.repeat(np.arange(len(forests)), [len(each) for each in forests]))


def _boost_class(
    sample: Sample, inputs: np.ndarray, arities: dict[int, int], shape: Shape, backend: Backend, seed: int, target: int
) -> Forest:
    labels, fit, held = (sample.labels == target).astype(np.uint8), sample.fit, sample.held
    rate = np.average(labels[fit], weights=sample.weights[fit])
    if not (0 < rate < 1 and (inputs[:, fit] != inputs[:, :1]).any()):
        return Forest.joined([])  # nothing to tell apart, or nothing to split on
    margins, forests, loss = np.full(len(sample), np.log(rate / (1 - rate))), [], np.inf
    random = np.random.default_rng([seed, target])
    for grown in range(0, shape.count, backend.trees_per_round):
        hardness = (sample.weights * np.abs(labels - expit(margins)))[fit] + 1e-12
        chances = _chances(hardness)
        rows = np.flatnonzero(random.random(len(chances)) < chances)
        weights = hardness[rows] / chances[rows]
        count = min(backend.trees_per_round, shape.count - grown)
        task = Round(
            inputs[:, rows],
            arities,
            labels[rows],
            weights / weights.mean(),
            count,
            shape.depth,
            shape.step,
            int(random.integers(2**31)),
            0.5 if len(inputs) > 4 else 1.0,
            int(np.clip(len(rows) // 100, 1, 10)),
        )
        forests.append(_refit_leaves(backend.grow(task), inputs, labels, sample, margins, shape.step))
        if shape.may_stop:
            before, loss = loss, loss_and_slope(margins[held, None], labels[held])[0] @ sample.weights[held]
            if loss > (1 - _WORTH_A_ROUND) * before:
                break
    return Forest.joined(forests)


def _chances(hardness: np.ndarray) -> np.ndarray:
    """Proportional to hardness, at most 1, and adding up to about a round's rows."""
    chances = np.ones(len(hardness))
    if len(hardness) > _ROUND_ROWS:
        scale = _ROUND_ROWS / hardness.sum()
        for _ in range(10):
            chances = np.minimum(1.0, scale * hardness)
            scale *= _ROUND_ROWS / chances.sum()
    return chances


def _refit_leaves(
    forest: Forest, inputs: np.ndarray, labels: np.ndarray, sample: Sample, margins: np.ndarray, step: float
) -> Forest:
    """Give each leaf a shrunken Newton step on all fitting rows, and add the trees to `margins`."""
    fit, values = sample.fit, []
    for leaves, size in zip(forest.leaves(inputs), forest.leaf_sizes, strict=True):
        leaves, p = leaves.astype(np.intp), expit(margins[fit])
        gain = np.bincount(leaves[fit], sample.weights[fit] * (labels[fit] - p), size)
        bend = np.bincount(leaves[fit], sample.weights[fit] * p * (1 - p), size)
        values.append(step * np.clip(gain / (bend + _LEAF_RIDGE), -4, 4))
        margins += values[-1].take(leaves)
    return replace(forest, values=np.concatenate(values))
