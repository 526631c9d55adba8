"""The logistic regression on all rows: the leaf UDF runs once, and each pass sums over its cached blocks."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from operator import attrgetter, methodcaller

import numpy as np

from gbdtlr_spark.holdout.placed_block import PlacedBlock, Weighting
from gbdtlr_spark.holdout.sample import Sample, offsets_for
from gbdtlr_spark.holdout.split import Split
from gbdtlr_spark.linear.block import Block
from gbdtlr_spark.linear.hessian import DENSE_COLUMNS
from gbdtlr_spark.linear.loss import outputs_for
from gbdtlr_spark.linear.objective import INTERCEPT, Objective
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.progress import log_pass
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.container import container_gb
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.training.examples import AllExamples
from gbdtlr_spark.training.leaf_udf import leaf_udf
from gbdtlr_spark.training.objective import DistributedObjective, used_columns
from gbdtlr_spark.tuning.memory import check_fits
from gbdtlr_spark.tuning.regression import FittingRows, Hyperparameters, Regression, SampleRegression


class LinearStage:
    def __init__(self, examples: AllExamples, layout: Layout, classes: int, config: Config, caches: ExitStack) -> None:
        self.layout, self.caches = layout, caches
        udf = partial(leaf_udf, caches.enter_context(examples.both.broadcast(layout)))
        self.fit, self.held = (caches.enter_context(examples.side(held).map(udf).cached()) for held in (False, True))
        self.fit_columns = used_columns(_plain(self.fit), layout.width)
        self.used = self.fit_columns | used_columns(_plain(self.held), layout.width)
        self.columns = self.used.members()
        check_fits(len(self.columns) * outputs_for(classes), config.linear, container_gb())
        self.chances = np.append(config.sampling.negative_rate, np.ones(classes - 1))

    def without_held(self, sample: Sample, start: SampleRegression) -> Regression:
        return self._regression(self.fit, sample, slice(0, len(sample.fit)), start, start.whole_block, now=1.0)

    def with_held(self, sample: Sample, split: Split, start: Regression, sample_block: Block) -> Regression:
        fit = self._regression(self.fit.joined(self.held), sample, slice(None), start, sample_block, split.end)
        fit.hessian = start.hessian
        return fit

    def calibrate(self, fit: Regression, chosen: Hyperparameters, with_held: bool) -> None:
        """Where negatives were dropped, a Newton step on the intercept over all rows removes the draw's luck."""
        if (self.chances < 1).any():
            blocks = self.fit.joined(self.held) if with_held else self.fit
            objective = DistributedObjective(blocks, self.used, self.caches)
            sums = _weighted(objective, fit.fading(chosen))(fit.coefficients, True)
            assert sums.hessian is not None
            fit.coefficients[INTERCEPT] -= sums.gradient[INTERCEPT] / sums.hessian[INTERCEPT]

    def _regression(
        self, blocks: Partitions[PlacedBlock], sample: Sample, rows: slice, start: Regression, whole: Block, now: float
    ) -> Regression:
        """The sample's `rows` stand for the blocks in the Hessian's dense part. `whole` has all of the sample's."""
        if (self.chances < 1).any():
            blocks = self.caches.enter_context(blocks.map(partial(map, methodcaller("thinned", self.chances))).cached())
        observations = sample.observations[rows]
        stand_in = replace(
            whole.take(rows),
            columns=self.used.ranks(whole.columns),
            weights=observations.true_weights * self.chances[observations.labels],
            offsets=offsets_for(self.chances),
        )
        placed = PlacedBlock(stand_in, observations.places, observations.keys).balanced(sample.balance)
        blocks = blocks.map(partial(map, methodcaller("balanced", sample.balance)))
        fitting = FittingRows(partial(_weighted, DistributedObjective(blocks, self.used, self.caches)), placed, now)
        held = DistributedObjective(_plain(self.held), self.used, self.caches)
        fit = Regression(self.layout, start.boosted, self.columns, fitting, held)
        fit.on_pass = log_pass
        fit.dense_columns = DENSE_COLUMNS if sample.growth > 1 else start.dense_columns
        fit.start_from(start)
        return fit


def _weighted(objective: DistributedObjective, weighting: Weighting) -> Objective:
    return objective.prepared_by(methodcaller("weighted", weighting))


def _plain(blocks: Partitions[PlacedBlock]) -> Partitions[Block]:
    return blocks.map(partial(map, attrgetter("block")))
