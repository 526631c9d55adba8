"""How deep the trees are, how fast they learn, and how many rows each round gets."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.settings.training import Trees
from gbdtlr_spark.training.boosting.stopping import Stopping

_TREES_PER_ROUND = 25  # GBTClassifier needs a checkpoint directory for many more
_MOST_TREES = 1_000  # of all classes together
_SPLIT_ROWS, _SPLIT_VALUES = 150_000, 5_000_000  # what GBTClassifier gets; its time doubles at about these
_VALUE_ROWS, _VALUE_BYTES = 600_000, 40_000_000  # what comes to the driver in a round, for all classes together
_DEPTHS, _STEPS, _EVIDENCE = (4, 7), (0.1, 0.3), (1e3, 1e5)  # at so few rows outside the majority class, and so many


@dataclass(frozen=True)
class Schedule:
    depth: int
    step: float
    most_trees: int  # for each class
    stops_early: bool
    split_rows: int
    value_rows: int

    @classmethod
    def of(cls, sample: Sample, inputs: int, trees: Trees) -> "Schedule":
        """With little evidence, noise is the danger, so trees are shallow and slow. With much, it is missing detail."""
        runs = 1 if sample.classes == 2 else sample.classes
        evidence = np.log(max(sample.fit.observations.minority, 1.0))
        depth = round(np.interp(evidence, np.log(_EVIDENCE), _DEPTHS))
        step = float(np.exp(np.interp(evidence, np.log(_EVIDENCE), np.log(_STEPS))))
        most_trees = max(_MOST_TREES // runs, _TREES_PER_ROUND) if len(sample.held) else 0
        return cls(
            depth=depth if trees.depth == "auto" else trees.depth,
            step=round(step, 2) if trees.step == "auto" else trees.step,
            most_trees=(most_trees if trees.count == "auto" else trees.count) if inputs else 0,
            stops_early=trees.count == "auto",
            split_rows=min(_SPLIT_ROWS, _SPLIT_VALUES // max(inputs, 1)),
            value_rows=min(_VALUE_ROWS, _VALUE_BYTES // max(inputs, 1)) // runs,
        )

    def trees_left(self, grown: int, stopping: Stopping) -> int:
        """How many the next round grows."""
        return 0 if self.stops_early and stopping.is_over else min(_TREES_PER_ROUND, self.most_trees - grown)
