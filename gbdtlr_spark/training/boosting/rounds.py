"""Boosting in rounds, around a backend that grows a few dozen trees at a time.

Each round draws fresh rows from all rows, in proportion to |y − p| under the trees so far. The log-odds of rows so
weighted are what those trees still miss (local case-control sampling; Fithian and Hastie 2014). So the first round sees
balanced classes, later ones see mostly hard rows, and no round builds a lineage that needs a checkpoint directory.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller

import numpy as np
from scipy.special import logit

from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.holdout.selector import Examples
from gbdtlr_spark.linear.loss import class_probabilities
from gbdtlr_spark.progress import log_trees
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.training.boosting.hard_rows import Draw, TreeRows, drawn_rows, scale_for, tree_rows
from gbdtlr_spark.training.boosting.leaf_values import routing_unseen, with_values
from gbdtlr_spark.training.boosting.request import Backend, Round
from gbdtlr_spark.training.boosting.schedule import Schedule
from gbdtlr_spark.training.boosting.stopping import Stopping
from gbdtlr_spark.trees.forest import Forest
from gbdtlr_spark.tuning.features import Features

_SPLITTING_SHARE = 0.5  # of the rows that set a tree's values, at most; the others keep those honest
_CLASSES_AT_ONCE = 4  # a backend mostly waits for its many small jobs


@dataclass(frozen=True)
class Boosted:
    forest: Forest
    outputs: np.ndarray  # by tree: which output it was grown for
    step: float
    share: float  # the trees' coefficient in their best blend with the linear model
    resumed: bool = False  # from the checkpoint of a run that did not finish

    def leaf_values(self, outputs: int) -> np.ndarray:
        """(leaves, outputs)"""
        return np.eye(outputs)[np.repeat(self.outputs, self.forest.leaf_sizes)] * self.forest.values[:, None]


@dataclass
class _Run:
    """The trees of one class against the rest."""

    number: int
    target: int
    stopping: Stopping
    rounds: list[Forest] = field(default_factory=list)
    is_stuck: bool = False  # nothing is left to tell apart, or to split on

    @property
    def count(self) -> int:
        return sum(map(len, self.rounds))


def first_margins(sample: Sample) -> np.ndarray:
    """The log-odds of each run's class. Two classes need one run, and more need one each."""
    observations = sample.fit.observations
    totals = np.bincount(observations.labels, observations.true_weights, sample.classes)
    return logit(np.clip(totals / totals.sum(), 1e-9, 1 - 1e-9))[sample.classes == 2 :]


def boost(
    examples: Partitions[Examples],
    sample: Sample,
    features: Features,
    encoder: Encoder,
    backend: Backend,
    config: Config,
) -> Boosted:
    """`examples` are the fitting rows. The driver follows the sample's margins, to scale the draws and to stop."""
    schedule = Schedule.of(sample, features.plain_entropy, len(encoder.tree_inputs), config.trees)
    start = first_margins(sample)
    fit, held = TreeRows.of(sample.fit, encoder, start), TreeRows.of(sample.held, encoder, start)
    runs = _runs(sample, features, held)
    grower = _Grower(backend, schedule, encoder, features.shaping.hidden_from_trees(encoder), config.seed)
    multiples = 1 / sample.fit.observations.chances
    with ExitStack() as caches, ExitStack() as this_round, ThreadPoolExecutor(_CLASSES_AT_ONCE) as threads:
        pool = examples.map(partial(tree_rows, caches.enter_context(examples.broadcast(encoder)), start))
        while growing := [run for run in runs if not run.is_stuck and schedule.trees_left(run.count, run.stopping)]:
            log_trees(growing[0].count, None if schedule.stops_early else schedule.most_trees)
            last_round = this_round.pop_all()
            pool = this_round.enter_context(pool.cached())
            draws = []
            for run in growing:
                scale = scale_for(fit.hardness(run.number, run.target) / multiples, multiples, schedule.value_rows)
                draws.append(Draw(run.number, run.target, scale, grower.salt(run)))
            with last_round:  # its cache goes once this one is filled
                pieces = pool.joined(at_most=pool.cores).map(partial(drawn_rows, draws)).collect()
            drawn = map(TreeRows.joined, zip(*pieces, strict=True))
            grown = map(grower, growing, drawn) if len(growing) == 1 else threads.map(grower, growing, drawn)
            forests = {run.number: forest for run, forest in zip(growing, grown, strict=True)}
            pool = pool.map(partial(map, methodcaller("advanced", forests)))
            fit, held = fit.advanced(forests), held.advanced(forests)
            for run in growing:
                run.rounds.append(forests[run.number])
                run.is_stuck = not len(run.rounds[-1])
                run.stopping.record(held.margins[run.number])
    return _kept(runs, schedule)


def _runs(sample: Sample, features: Features, held: TreeRows) -> list[_Run]:
    linear = logit(np.clip(class_probabilities(features.plain_margins), 1e-9, 1 - 1e-9))
    weights, runs = sample.held.observations.evidence_weights / features.design_effect, []
    for number, target in enumerate(range(sample.classes == 2, sample.classes)):
        stopping = Stopping((held.labels == target).astype(np.uint8), weights, linear[:, target])
        stopping.record(held.margins[number])
        runs.append(_Run(number, target, stopping))
    return runs


def _kept(runs: list[_Run], schedule: Schedule) -> Boosted:
    kept = [run.stopping.best_rounds if schedule.stops_early else len(run.rounds) for run in runs]
    forests = [Forest.joined(run.rounds[:rounds]) for run, rounds in zip(runs, kept, strict=True)]
    outputs = np.repeat(np.arange(len(forests)), [len(forest) for forest in forests])
    share = np.mean([run.stopping.shares[rounds] for run, rounds in zip(runs, kept, strict=True)])
    return Boosted(Forest.joined(forests), outputs, schedule.step, float(share))


@dataclass(frozen=True)
class _Grower:
    """Grows a run's next round. All drawn rows set the leaves' values, and the hardest of them choose the splits."""

    backend: Backend
    schedule: Schedule
    encoder: Encoder
    hidden: list[int]  # the inputs that no tree may split on
    seed: int

    def salt(self, run: _Run) -> int:
        return int(np.random.default_rng([self.seed, run.target, len(run.rounds)]).integers(2**30))

    def __call__(self, run: _Run, drawn: TreeRows) -> Forest:
        schedule, encoder = self.schedule, self.encoder
        scale = scale_for(drawn.hardness(0, run.target), np.ones(len(drawn)), schedule.split_rows)
        rows = Draw(0, run.target, scale, self.salt(run) + 1)(drawn)
        labels = (rows.labels == run.target).astype(np.uint8)
        rows.inputs[self.hidden] = 0
        if len(np.unique(labels)) < 2 or (rows.inputs == rows.inputs[:, :1]).all():
            return Forest.joined([])
        hardness = np.maximum(rows.hardness(0, run.target), 1e-12)
        arities = {len(encoder.numbers) + place: size for place, size in enumerate(encoder.levels.sizes)}
        request = Round(
            inputs=rows.inputs,
            arities={feature: size for feature, size in arities.items() if size <= len(rows)},
            labels=labels,
            weights=hardness / hardness.mean(),
            row_share=min(1.0, _SPLITTING_SHARE * len(drawn) / len(rows)),
            count=schedule.trees_left(run.count, run.stopping),
            depth=schedule.depth_after(len(run.rounds)),
            step=schedule.step,
            seed=self.salt(run),
        )
        forest = routing_unseen(self.backend.grow(request), drawn, list(arities))
        return with_values(forest, drawn, run.target, schedule.step, encoder.directions)
