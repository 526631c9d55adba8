"""The record of a run, which becomes `run.json` and the report."""

from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, Literal

import numpy as np

from gbdtlr_spark import __version__
from gbdtlr_spark.errors import listing
from gbdtlr_spark.explain.importance import find_insights
from gbdtlr_spark.explain.reference import distributions_of
from gbdtlr_spark.linear.solver import Solution
from gbdtlr_spark.model.drift import DriftCounter
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.progress import log
from gbdtlr_spark.report.page import render_report
from gbdtlr_spark.report.provenance import versions, without_secrets
from gbdtlr_spark.settings.config import parse_config
from gbdtlr_spark.storage.model_folder import model_files
from gbdtlr_spark.training.dataset import Dataset
from gbdtlr_spark.training.linear_stage import LinearStage, Validated
from gbdtlr_spark.training.new_ids import NewIds, new_id_metrics
from gbdtlr_spark.training.split import Method
from gbdtlr_spark.tuning.profile import LEAK_ENTROPY, ColumnProfile, describe_columns
from gbdtlr_spark.tuning.sample import Sample
from gbdtlr_spark.tuning.statistics import for_scoring
from gbdtlr_spark.tuning.tuner import Tuner

Metrics = dict[str, Any]  # as `gbdtlr evaluate` prints them


@dataclass(frozen=True)
class TreesRecord:
    count: int
    leaves: int
    depth: int
    backend: str
    step: float
    resumed: bool  # from the checkpoint of a run that did not finish


@dataclass(frozen=True)
class SolverRecord:
    stop_reason: str
    converged: bool
    residual: float
    objective: list[float]  # after each pass
    validation_objective: list[float]


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    command: Literal["train", "refresh"]
    version: str = __version__
    created: str = field(default_factory=lambda: datetime.now(timezone.utc).isoformat(timespec="seconds"))
    run_date: str | None = None  # the last day of the window, if there was one
    days: list[str]  # those of `window.column` that were learned from
    parent: str | None = None  # the id of the model that was refreshed
    settings: dict[str, Any]
    rows: int
    input: str | None = None  # the path or the table that the rows came from; a DataFrame has none
    checksum: str | None = None  # of the values of the columns that were read, whatever the order of the rows
    versions: dict[str, str] = field(default_factory=versions)
    sample_rows: int
    class_shares: dict[str, float]
    columns: list[ColumnProfile]
    leaks: list[str]
    crosses: list[list[str]]
    trees: TreesRecord
    weights: dict[str, int]
    penalties: dict[str, float]
    validation: Method  # "none" means that the metrics are the training rows' own
    validation_column: str | None
    metrics: Metrics
    new_ids: list[NewIds] = field(default_factory=list)
    target_statistics: list[list[str]]
    metrics_before: Metrics | None = None  # the old model's, in a refresh
    curves: dict[str, Any]
    periods: list[Metrics] = field(default_factory=list)  # `performance_by_period`
    insights: dict[str, Any]
    parts: dict[str, Metrics] = field(default_factory=dict)  # the ablation
    l1_path: list[dict[str, float]] = field(default_factory=list)
    passes: int
    solver: SolverRecord
    stages: dict[str, float]  # seconds

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "metrics_before" or value is not None}


@dataclass(frozen=True)
class Fitted:
    model: Model
    record: RunRecord

    def with_lineage(self, run_date: object, parent: str | None = None) -> "Fitted":
        return replace(self, record=replace(self.record, run_date=str(run_date) if run_date else None, parent=parent))

    def with_input(self, source: str) -> "Fitted":
        return replace(self, record=replace(self.record, input=without_secrets(source)))

    def files(self) -> dict[str, bytes]:
        """The whole model folder."""
        run = self.record.as_json()
        return model_files(self.model, run, render_report(run))


def record_training(
    model: Model, dataset: Dataset, tuner: Tuner, stage: LinearStage, validated: Validated, final: Solution, **own: Any
) -> Fitted:
    """The record is measured with out-of-fold target statistics. Only then does the model get its single table."""
    sample, encoder = tuner.sample, model.layout.encoder
    model, columns = _with_shares(model, sample, stage), describe_columns(sample, encoder, tuner.entropies)
    new_ids = new_id_metrics(
        replace(model, weights=stage.weights(validated.solution)), stage.fit_columns, sample, columns
    )
    fitted = record_run(model, dataset, sample, columns, validated, final, command="train", new_ids=new_ids, **own)
    encoder = for_scoring(sample, encoder, sample.fit if dataset.split.method == "given" else slice(None))
    model = replace(model, layout=replace(model.layout, encoder=encoder))
    model = tuner.shaping.for_scoring(model, sample)
    rows = replace(sample.rows, folds=None)
    distributions = distributions_of(model, sample.converted, rows, sample.true_weights, fitted.record.rows)
    return replace(fitted, model=replace(model, distributions=distributions))


def _with_shares(model: Model, sample: Sample, stage: LinearStage) -> Model:
    """Record what scoring will compare its rows with. Held-out rows show how often an id is new."""
    names, counter = [column.name for column in model.columns], DriftCounter(model, stage.fit_columns)
    rows, missing, _ = counter.count(sample.rows)
    held, _, unseen = counter.count(sample.rows[sample.held])
    shares = dict(zip(names, (unseen / held).tolist(), strict=True)) if sample.has_held_rows else {}
    return replace(model, missing_shares=dict(zip(names, (missing / rows).tolist(), strict=True)), unseen_shares=shares)


def record_run(
    model: Model,
    dataset: Dataset,
    sample: Sample,
    columns: list[ColumnProfile],
    validated: Validated,
    final: Solution,
    resumed: bool = False,
    **own: Any,
) -> Fitted:
    """`own` has the fields that only training, or only refreshing, can give."""
    encoder, forest, weights = model.layout.encoder, model.layout.forest, dataset.weights
    leaks = [column.name for column in columns if column.entropy_alone < LEAK_ENTROPY]
    if leaks:
        log.warning(
            "LIKELY LEAK: %s alone predicts the label almost perfectly. If it is not known at prediction time, list "
            "it in data.exclude and train again.",
            listing(leaks),
        )
    trees = parse_config(model.settings).trees
    crosses = encoder.hashed.fields[encoder.hashed.is_cross]
    record = RunRecord(
        days=[day.isoformat() for day in dataset.days],
        settings=model.settings,
        rows=int(dataset.rows.sum()),
        sample_rows=len(sample),
        class_shares=dict(zip(model.labels.texts, (weights / weights.sum()).tolist(), strict=True)),
        columns=columns,
        leaks=leaks,
        crosses=[list(map(str, encoder.sources_of(cross))) for cross in crosses],
        target_statistics=[list(map(str, encoder.sources_of(each))) for each in encoder.statistics.fields],
        trees=TreesRecord(len(forest), forest.leaf_count, forest.depth, trees.backend, trees.step, resumed),
        weights={"occurring": len(final.coefficients), "nonzero": len(model.weights.columns)},
        penalties=_penalties(model, float(weights.sum())),
        validation=dataset.split.method,
        validation_column=dataset.split.column,
        metrics=validated.sums.metrics(),
        curves=validated.sums.curves(),
        insights=find_insights(model, sample.converted, sample.rows, sample.labels, sample.true_weights),
        passes=final.passes,
        solver=SolverRecord(
            str(final.stop_reason), final.converged, final.residual, final.values, validated.solution.values
        ),
        **own,
    )
    return Fitted(model, record)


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
