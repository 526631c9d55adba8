"""The fitting rows as boosting keeps them on the executors, and the draw of those that the trees so far get wrong."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.holdout.selector import Examples
from gbdtlr_spark.linear.one_hot import add_weights
from gbdtlr_spark.trees.forest import Forest
from gbdtlr_spark.values.row_hash import uniform


@dataclass(frozen=True)
class TreeRows:
    inputs: np.ndarray  # (features, rows) uint8
    labels: np.ndarray
    weights: np.ndarray  # under which the rows stand for all that they were drawn from
    keys: np.ndarray
    margins: np.ndarray  # (runs, rows): the log-odds of each run's class, under the trees so far

    @classmethod
    def of(cls, examples: Examples, encoder: Encoder, first_margins: np.ndarray) -> "TreeRows":
        observations = examples.observations
        margins = np.repeat(first_margins[:, None], len(examples), axis=1).astype(np.float32)
        inputs = encoder.tree_codes(examples.rows)
        return cls(inputs, observations.labels, observations.true_weights, observations.keys, margins)

    @classmethod
    def joined(cls, parts: Sequence["TreeRows"]) -> "TreeRows":
        """In the order of their keys, so that it does not matter how the rows were partitioned."""
        names = ("inputs", "labels", "weights", "keys", "margins")
        whole = cls(*(np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names))
        return whole.take(np.argsort(whole.keys))

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "TreeRows":
        inputs, margins = self.inputs.take(rows, axis=1), self.margins.take(rows, axis=1)
        return TreeRows(inputs, self.labels[rows], self.weights[rows], self.keys[rows], margins)

    def advanced(self, forests: dict[int, Forest]) -> "TreeRows":
        """With more trees for some of the runs."""
        margins = self.margins.copy()
        for run, forest in forests.items():
            margins[run] += forest_margins(forest, self.inputs)
        return replace(self, margins=margins)

    def hardness(self, run: int, target: int) -> np.ndarray:
        """Weight × |y − p|."""
        return self.weights * np.abs((self.labels == target) - expit(self.margins[run].astype(np.float64)))


def forest_margins(forest: Forest, inputs: np.ndarray) -> np.ndarray:
    margins = np.zeros((1, inputs.shape[1]))
    add_weights(margins, forest.values[None], forest.leaf_starts.astype(np.int32), forest.leaves(inputs))
    return margins[0]


@dataclass(frozen=True)
class Draw:
    """Each row is drawn with a chance of `scale` times its hardness, or surely if that is more than 1."""

    run: int
    target: int  # the run's class
    scale: float
    salt: int

    def __call__(self, rows: TreeRows) -> TreeRows:
        """The drawn rows have only this run's margins."""
        chances = np.minimum(1.0, self.scale * np.maximum(rows.hardness(self.run, self.target), 1e-12))
        own = np.flatnonzero(uniform(rows.keys, self.salt) < chances)
        drawn = replace(rows, margins=rows.margins[self.run, None]).take(own)
        return replace(drawn, weights=drawn.weights / chances[own])


def scale_for(hardness: np.ndarray, multiples: np.ndarray, wanted: float) -> float:
    """The scale at which so many rows are drawn, if each of these stands for `multiples` rows as hard as it."""
    if multiples.sum() <= wanted:
        return np.inf
    scale = wanted / max(hardness @ multiples, 1e-300)
    for _ in range(10):
        scale *= wanted / max(np.minimum(1.0, scale * hardness) @ multiples, 1e-300)
    return float(min(scale, 1e300))


def tree_rows(
    shared: Callable[[], Encoder], first_margins: np.ndarray, parts: Iterable[Examples]
) -> Iterator[TreeRows]:
    return (TreeRows.of(examples, shared(), first_margins) for examples in parts)


def drawn_rows(draws: Sequence[Draw], parts: Iterable[TreeRows]) -> Iterator[list[TreeRows]]:
    """One piece for each draw, however many batches a task has."""
    pieces = [[draw(rows) for draw in draws] for rows in parts]
    if pieces:
        yield [TreeRows.joined(own) for own in zip(*pieces, strict=True)]
