"""How deep the trees are, how fast they learn, and how many rows each round gets."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.settings.training import Trees
from gbdtlr_spark.training.boosting.stopping import Stopping

_TREES_PER_ROUND = 25  # GBTClassifier needs a checkpoint directory for many more
_MOST_TREES = 1_000  # of all classes together
_SPLIT_ROWS, _SPLIT_VALUES = 150_000, 3_000_000  # what GBTClassifier gets; its time doubles at about these
_VALUE_BYTES, _ROW_BYTES = 60_000_000, 21  # what comes to the driver in a round, and of a row besides its inputs
_SHALLOWEST, _DEPTH_RANGE = 4, 6  # from a label that is all noise, to one that a linear model explains in full
_ROUNDS_PER_LEVEL, _DEEPENED = 3, 8  # rounds that keep paying show interactions; past that depth, leaves are noise
_LEAF_EVIDENCE = 30  # rows outside the majority class, for each leaf
_SLOWEST, _FASTEST, _FULL_STEP_ROWS = 0.1, 0.4, 1e6  # below the first, trees only cost time; above, they overshoot


@dataclass(frozen=True)
class Schedule:
    first_depth: int
    last_depth: int
    step: float
    most_trees: int  # for each class
    stops_early: bool
    split_rows: int
    value_rows: int

    @classmethod
    def of(cls, sample: Sample, plain_entropy: float, inputs: int, trees: Trees) -> "Schedule":
        """Noise calls for shallow, slow trees, and evidence allows deep, fast ones.

        `plain_entropy` is the NE of a linear model on the fitting rows. Many classes learn faster, to need fewer trees.
        """
        runs = 1 if sample.classes == 2 else sample.classes
        evidence = max(sample.fit.observations.minority, 1.0)
        by_noise = _SHALLOWEST + _DEPTH_RANGE * (1 - plain_entropy)
        by_evidence = max(_SHALLOWEST, np.log2(evidence / _LEAF_EVIDENCE))
        depth = max(_SHALLOWEST, int(min(by_noise, by_evidence)))
        deepened = max(depth, int(min(_DEEPENED, by_evidence)))
        step = min(max(np.sqrt(evidence / _FULL_STEP_ROWS), _SLOWEST) * np.sqrt(runs), _FASTEST)
        most_trees = max(_MOST_TREES // runs, _TREES_PER_ROUND) if len(sample.held) else 0
        return cls(
            first_depth=depth if trees.depth == "auto" else trees.depth,
            last_depth=deepened if trees.depth == "auto" else trees.depth,
            step=round(float(step), 2) if trees.step == "auto" else trees.step,
            most_trees=(most_trees if trees.count == "auto" else trees.count) if inputs else 0,
            stops_early=trees.count == "auto",
            split_rows=min(_SPLIT_ROWS, _SPLIT_VALUES // max(inputs, 1)),
            value_rows=_VALUE_BYTES // (inputs + _ROW_BYTES) // runs,
        )

    def depth_after(self, rounds: int) -> int:
        return min(self.first_depth + rounds // _ROUNDS_PER_LEVEL, self.last_depth)

    def trees_left(self, grown: int, stopping: Stopping) -> int:
        """How many the next round grows."""
        return 0 if self.stops_early and stopping.is_over else min(_TREES_PER_ROUND, self.most_trees - grown)
