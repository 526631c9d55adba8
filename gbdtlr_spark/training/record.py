"""The record of a run, which becomes `run.json` and the report."""

from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, Literal

from gbdtlr_spark import __version__
from gbdtlr_spark.holdout.orders import Method
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.report.page import render_report
from gbdtlr_spark.report.provenance import versions, without_secrets
from gbdtlr_spark.storage.model_folder import model_files
from gbdtlr_spark.training.new_ids import NewIds
from gbdtlr_spark.tuning.profile import ColumnProfile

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
    half_life: float | None  # the share of the rows over which a weight halves, if old rows fade
    validation: Method  # "none" means that the metrics are the training rows' own
    validation_column: str | None
    metrics: Metrics
    new_ids: list[NewIds] = field(default_factory=list)
    target_statistics: list[list[str]]
    curves: dict[str, Any]
    periods: list[Metrics] = field(default_factory=list)  # `performance_by_period`
    insights: dict[str, Any]
    parts: dict[str, Metrics] = field(default_factory=dict)  # the ablation
    l1_path: list[dict[str, float]] = field(default_factory=list)
    passes: int
    solver: SolverRecord
    stages: dict[str, float]  # seconds

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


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
