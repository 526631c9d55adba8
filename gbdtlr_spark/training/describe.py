"""From the parts of a finished training to the model that is served, and the record that tells the truth about it."""

from dataclasses import dataclass, replace

import numpy as np

from gbdtlr_spark.errors import listing
from gbdtlr_spark.explain.importance import find_insights
from gbdtlr_spark.explain.reference import distributions_of
from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.holdout.sample import Sample
from gbdtlr_spark.holdout.selector import Selector
from gbdtlr_spark.learning.start import starting_state
from gbdtlr_spark.learning.witnesses import Sightings
from gbdtlr_spark.metrics.periods import performance_by_period
from gbdtlr_spark.model.drift import DriftCounter
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.learning_state import LearningState
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.training_only import blanked
from gbdtlr_spark.model.value import Model, Weights
from gbdtlr_spark.progress import log
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.training.boosting.hard_rows import TreeRows
from gbdtlr_spark.training.boosting.rounds import Boosted, first_margins
from gbdtlr_spark.training.dataset import Dataset
from gbdtlr_spark.training.examples import AllExamples
from gbdtlr_spark.training.job import Job
from gbdtlr_spark.training.linear_fits import LinearFit
from gbdtlr_spark.training.linear_stage import LinearStage
from gbdtlr_spark.training.measuring import measured
from gbdtlr_spark.training.new_ids import new_id_metrics
from gbdtlr_spark.training.record import Fitted, RunRecord, SolverRecord, TreesRecord
from gbdtlr_spark.training.statistics import Counted
from gbdtlr_spark.training.witnesses import sightings_in_training
from gbdtlr_spark.tuning.ablation import ablation
from gbdtlr_spark.tuning.features import Features
from gbdtlr_spark.tuning.profile import LEAK_ENTROPY, describe_columns
from gbdtlr_spark.tuning.tuner import Tuned


@dataclass(frozen=True)
class Training:
    config: Config
    dataset: Dataset
    selector: Selector
    sample: Sample
    examples: AllExamples
    features: Features
    counted: Counted
    trees: Boosted
    linear: Tuned  # without trees
    stage: LinearStage
    validated: LinearFit  # without the held-out rows
    final: LinearFit

    def model(self, fit: LinearFit, encoder: Encoder) -> Model:
        """It reads its training-only columns. Its penalties and precisions are in the user's weights."""
        unit = self.selector.unit
        weights = Weights.nonzero(self.stage.columns, fit.coefficients, fit.precision * unit)
        regularization = fit.chosen.regularization.scaled(unit)
        layout = Layout(encoder, self.trees.forest)
        return Model(layout, self.dataset.labels, weights, regularization, self.config.remembered())


def described(training: Training, job: Job) -> Fitted:
    """The figures are those of the model as it would be served, had it not yet learned the held-out rows."""
    sample, shaping, split = training.sample, training.features.shaping, training.selector.split
    counted, learned = training.counted, sample.all if split.learns_held_rows else sample.fit
    final = training.model(training.final, counted.with_held if split.learns_held_rows else counted.without_held)
    earlier = training.model(training.validated, counted.without_held) if split.learns_held_rows else final
    judged = shaping.for_scoring(earlier, sample.fit)
    held_margins = Predictor(judged).margins(blanked(sample.held.rows, judged.layout.encoder))
    earlier = replace(earlier, learning=_state_after(training))

    def to_serve() -> Model:
        model = _with_shares(shaping.for_scoring(final, learned), sample, training.stage)
        model = _with_distributions(model, training, held_margins)
        return replace(model, learning=_with_rates(training, earlier))

    def on_cluster() -> tuple[RunRecord, Sightings | None]:
        record = _record(training, final, judged, held_margins, job.seconds)
        sightings = _sightings(training, earlier)
        job.caches.close()  # removing a large table's files takes seconds, and `to_serve` needs none of them
        return record, sightings

    found, model = job.together(on_cluster, to_serve)
    record, sightings = found
    if sightings:
        model = replace(model, learning=sightings.remembered(model.learning, is_training=True))
    return Fitted(model, record)


def _record(
    training: Training, model: Model, judged: Model, margins: np.ndarray, stages: dict[str, float]
) -> RunRecord:
    sample, dataset, split = training.sample, training.dataset, training.selector.split
    encoder, forest, solution = model.layout.encoder, model.layout.forest, training.final.solution
    held, time = sample.held.observations, training.selector.time
    sums = measured(judged, training.examples.side(held=split.rule != "none"))
    columns = describe_columns(sample, model.layout, training.features.entropies)
    leaks = [column.name for column in columns if column.entropy_alone < LEAK_ENTROPY]
    _warn(leaks, sums.metrics()["normalized_entropy"])
    in_training = replace(model, layout=Layout(training.counted.in_training, forest))
    times = held.times if time and len(held) else None
    in_seconds = time is not None and time.reader.in_seconds
    statistics = encoder.tree_inputs[len(encoder.tree_inputs) - len(encoder.statistics) :]
    fading_rate = training.final.chosen.fading_rate
    return RunRecord(
        command="train",
        days=[day.isoformat() for day in dataset.days],
        settings=model.settings,
        rows=int(dataset.rows.sum()),
        checksum=f"{training.examples.totals.checksum:016x}",
        sample_rows=len(sample),
        class_shares=dict(zip(model.labels.texts, (dataset.weights / dataset.weights.sum()).tolist(), strict=True)),
        columns=columns,
        leaks=leaks,
        crosses=[list(map(str, encoder.sources_of(each))) for each in encoder.hashed.fields[encoder.hashed.is_cross]],
        target_statistics=[list(map(str, each)) for each in statistics[::2]],
        trees=_trees_record(training),
        weights={"occurring": len(solution.coefficients), "nonzero": len(model.weights.columns)},
        penalties=_penalties(model, sample.learned_weight * training.selector.unit),
        half_life=float(np.log(2) / fading_rate / split.end) if fading_rate else None,
        validation=split.method,
        validation_column=split.column,
        metrics=sums.metrics(),
        new_ids=new_id_metrics(judged, training.stage.fit_columns, sample.held, columns),
        curves=sums.curves(),
        periods=performance_by_period(margins, held.labels, held.true_weights, times, in_seconds),
        insights=find_insights(
            in_training, sample.converted, sample.all.rows, sample.observations.labels, sample.observations.true_weights
        ),
        parts=ablation(sample, _parts(training) | {"hybrid": margins}) if len(held) else {},
        l1_path=training.final.l1_path,
        passes=solution.passes,
        solver=SolverRecord(
            str(solution.stop_reason),
            solution.converged,
            solution.residual,
            solution.values,
            training.validated.solution.values,
        ),
        stages=stages,
    )


def _warn(leaks: list[str], normalized_entropy: float | None) -> None:
    if leaks:
        log.warning(
            "LIKELY LEAK: %s alone predicts the label almost perfectly. If it is not known at prediction time, list "
            "it in data.exclude and train again.",
            listing(leaks),
        )
    if normalized_entropy is not None and normalized_entropy >= 1:
        log.warning(
            "NO BETTER THAN A CONSTANT: the normalized entropy of the held-out rows is %.3f. Add rows or columns that "
            "tell more about the label, before you use this model.",
            normalized_entropy,
        )


def _trees_record(training: Training) -> TreesRecord:
    trees, forest = training.trees, training.trees.forest
    return TreesRecord(
        len(forest), forest.leaf_count, forest.depth, training.config.trees.backend, trees.step, trees.resumed
    )


def _parts(training: Training) -> dict[str, np.ndarray]:
    """The held-out margins of the trees alone, as boosting left them, and of the regression without them."""
    sample, trees = training.sample, training.trees
    start = first_margins(sample)
    forests = {run: trees.forest.select(trees.outputs == run) for run in np.unique(trees.outputs).tolist()}
    log_odds = TreeRows.of(sample.held, training.counted.in_training, start).advanced(forests).margins.T.astype(float)
    alone = log_odds if sample.classes == 2 else -np.logaddexp(0, -log_odds)
    return {"trees": alone, "linear": training.linear.fit.held_margins()}


def _penalties(model: Model, weight: float) -> dict[str, float]:
    """On the scale of the mean loss, as `linear.l2` is. A group of several features shows its median."""
    regularization, is_cross = model.regularization.scaled(1 / weight), model.layout.encoder.hashed.is_cross
    groups = {
        "ids": regularization.hashed[~is_cross],
        "crosses": regularization.hashed[is_cross],
        "numbers": regularization.numbers,
        "smoothness": regularization.smoothness,
    }
    medians = {name: float(np.median(each)) for name, each in groups.items() if len(each)}
    return medians | {
        "leaves": regularization.leaves,
        "trust": regularization.leaf_prior_scale,
        "l1": regularization.l1,
    }


def _with_shares(model: Model, sample: Sample, stage: LinearStage) -> Model:
    """Record what scoring will compare its rows with. Held-out rows show how often an id is new."""
    names, counter = [column.name for column in model.columns], DriftCounter(model, stage.fit_columns)
    rows, missing, _ = counter.count(sample.all.rows)
    held, _, unseen = counter.count(sample.held.rows)
    shares = dict(zip(names, (unseen / held).tolist(), strict=True)) if len(sample.held) else {}
    return replace(model, missing_shares=dict(zip(names, (missing / rows).tolist(), strict=True)), unseen_shares=shares)


def _with_distributions(model: Model, training: Training, held_margins: np.ndarray) -> Model:
    sample, time, table_rows = training.sample, training.selector.time, int(training.dataset.rows.sum())
    order = np.lexsort((sample.positions, sample.observations.times))
    in_order = sample.all[order]
    converted = [array.take(order) for array in sample.converted]
    held = (held_margins, sample.held.observations.true_weights) if len(sample.held) else (None, None)
    weights = in_order.observations.true_weights
    time_column = time.column if time else None
    seconds = in_order.observations.times if time and time.reader.in_seconds else None
    rows = in_order.rows
    found = distributions_of(model, converted, rows, weights, table_rows, held[0], held[1], time_column, seconds)
    return replace(model, distributions=found)


def _state_after(training: Training) -> LearningState:
    """How far the final model has learned."""
    selector, totals = training.selector, training.examples.totals
    latest = totals.latest if selector.split.learns_held_rows else totals.latest_fit
    learned_until = latest if np.isfinite(latest) else None
    state = LearningState(
        time_column=selector.time.column if selector.time else None,
        learned_until=learned_until,
        trained_until=learned_until,
        rows=float(training.dataset.rows.sum() - training.dataset.given_rows.sum()),
        row_weight=selector.unit,
    )
    return selector.delays.stored_in(state) if selector.delays else state


def _with_rates(training: Training, earlier: Model) -> LearningState:
    selector, held = training.selector, training.sample.held
    observations = held.observations
    return starting_state(
        earlier,
        held.rows,
        observations.labels,
        observations.true_weights * observations.chances.max(initial=0.0) * selector.unit,
        observations.times if selector.time else None,
        held_rows=training.examples.totals.held_rows,
        is_ordered=selector.split.has_ages,
    )


def _sightings(training: Training, earlier: Model) -> Sightings | None:
    """None unless the final model has learned held-out rows."""
    selector, held = training.selector, training.sample.held
    if not (selector.split.learns_held_rows and len(held)):
        return None
    return sightings_in_training(earlier, held, training.examples.both, selector.unit)
