"""Refreshing: the trees and the encoder stay, and the weights learn a table's rows by the one update."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial, reduce
from operator import add, itemgetter
from typing import Any, TypeVar

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.learning.labelled import Labelled, Targets
from gbdtlr_spark.learning.online import OnlineModel
from gbdtlr_spark.learning.plan import ALL_NEW, Plan
from gbdtlr_spark.learning.record import continued_run
from gbdtlr_spark.model.drift import drift_of, report_drift
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.progress import log
from gbdtlr_spark.readers.table import Table
from gbdtlr_spark.readers.targets import named_column
from gbdtlr_spark.readers.window import EPOCH
from gbdtlr_spark.report.refresh import render_refresh
from gbdtlr_spark.settings.config import Config, described_keys, parse_config
from gbdtlr_spark.spark.partitions import Partitions
from gbdtlr_spark.storage.model_folder import model_files
from gbdtlr_spark.training.job import Job
from gbdtlr_spark.training.new_rows import Lesson, Scan, Scored, Tally, blocks_of, is_marked, read_batches
from gbdtlr_spark.training.objective import DistributedObjective, used_columns
from gbdtlr_spark.values.columns import find_names

T = TypeVar("T")

LOCAL_VALUES = 10_000_000  # rows × ones in a row. Up to here, the driver is done before Spark has run a few jobs
_FIXED_IN_TRAINING = (
    "features.",
    "trees.",
    "linear.",
    "sampling.rows",
    "data.split",
    "data.group_column",
    "data.validation_share",
    "data.positive",
    "data.categorical",
    "data.numeric",
    "data.lists",
    "data.increasing",
    "data.decreasing",
    "data.training_only",
    "data.conversion_time_column",
)


class NothingNew(UserError):
    """The input has no rows, or only rows that the model has learned."""


@dataclass(frozen=True)
class Refreshed:
    model: Model
    facts: dict[str, Any]  # for `run.json`

    def run(self, parent: Mapping[str, Any], parent_id: str, run_date: date | None = None) -> dict[str, Any]:
        """`parent` is the old model's run."""
        return continued_run(parent, parent_id, self.model, run_date=run_date and str(run_date), **self.facts)

    def files(self, run: Mapping[str, Any]) -> dict[str, bytes]:
        """The whole model folder."""
        return model_files(self.model, run, render_refresh(run))


def refresh_model(
    table: Table, old: Model, config: Config, validation: Table | None = None, seen_until: float | None = None
) -> Refreshed:
    """The metrics are the old model's on the new rows, or with `validation`, both models' on its rows.

    A caller that knows which rows have been learned gives `seen_until`, as to `Plan.of`.
    """
    check_settings(old, config)
    settings = config.updated({"refresh.skip_learned": True}).remembered()  # that one is for this input alone
    online = OnlineModel(replace(old, settings=settings))
    if marker := config.data.validation_column:
        name = named_column(table, marker, "data.validation_column")
        table, validation = (table.where(name, partial(is_marked, name, wanted)) for wanted in (False, True))
    with Job() as job:
        with job.stage("scan", "reading the rows"):
            if seen_until is None and not config.refresh.skip_learned:
                seen_until = ALL_NEW
            new = NewRows.read(table, online, job.caches, seen_until)
            if seen_until is None or not new.tally.rows:
                new.refuse_if_learned()
            report_drift(drift_of(online.trained, new.scan.drift))
        with job.stage("linear", f"learning {new.tally.rows:,} new rows"):
            passes = new.teach(online, config.sampling.negative_rate)
        model = online.model()
        before = after = new.tally.sums.metrics()
        if validation is not None:
            with job.stage("validate", "measuring both models on your validation rows"):
                before, after = (_metrics(validation, each, job.caches) for each in (online.stored, model))
    shares = new.tally.class_weights / new.tally.class_weights.sum()
    facts = {
        "command": "refresh",
        "days": [str(EPOCH + timedelta(day)) for day in sorted(new.scan.days)],
        "rows": new.tally.rows,
        "skipped_rows": new.plan.survey.rows - new.tally.rows,
        "class_shares": dict(zip(model.labels.texts, shares.tolist(), strict=True)),
        "validation": "progressive" if validation is None else "given",
        "metrics": after,
        "metrics_before": before,
        "passes": passes,
        "stages": job.seconds,
    }
    return Refreshed(model, facts)


def _metrics(table: Table, model: Model, caches: ExitStack) -> dict[str, Any]:
    return NewRows.read(table, OnlineModel(model), caches, ALL_NEW).tally.sums.metrics()


@dataclass(frozen=True)
class NewRows:
    """A table that has been read, checked and measured by the model that is about to learn it."""

    batches: Partitions[Scored]
    scan: Scan
    plan: Plan
    tally: Tally
    local: list[Scored] | None  # the same batches, if they are few enough for the driver

    @classmethod
    def read(cls, table: Table, online: OnlineModel, caches: ExitStack, seen_until: float | None) -> "NewRows":
        model = replace(online.trained, learning=online.state)
        targets = Targets.find(model, table.columns)
        window = model.settings.get("window", {}).get("column")
        day = find_names([window], table.columns).get(window) if window else None
        names = list(dict.fromkeys([*model.converter.names_in(table.columns), *targets.names, *filter(None, [day])]))
        shared = caches.enter_context((raw := table.batches(names)).broadcast(model))
        scanned = caches.enter_context(raw.map(partial(read_batches, shared, targets, day)).cached())
        scan = scanned.map(partial(map, itemgetter(0))).reduce(Scan.merge)
        if scan is None:
            raise NothingNew(table.no_rows or "The input has no rows. Check the path, and any filters.")
        targets.check(scan.labels)
        if not scan.survey.rows:
            raise NothingNew(f"The weight column {targets.weight!r} is zero in every row. Give some rows a weight.")

        plan, batches = Plan.of(online.state, scan.survey, seen_until), scanned.map(partial(map, itemgetter(1)))
        lesson = Lesson(plan, len(model.labels))
        if scan.survey.rows * model.layout.ones_per_row + scan.items <= LOCAL_VALUES:
            collected = batches.collect()
            tally = reduce(Tally.merge, map(lesson.tally, collected))
            return cls(batches, scan, plan, tally, collected)
        merged = batches.map(partial(map, lesson.tally)).reduce(Tally.merge)
        assert merged is not None
        return cls(batches, scan, plan, merged, None)

    def refuse_if_learned(self) -> None:
        skipped, name = self.plan.survey.rows - self.tally.rows, self.plan.state.time_column
        cure = "If they are new all the same, set refresh.skip_learned to false."
        if skipped and self.tally.rows:
            log.warning("%s rows are left out: by %r, the model has learned them. %s", f"{skipped:,}", name, cure)
        elif skipped:
            raise NothingNew(
                f"The model has already learned these rows, and they would count twice. Give it only new rows. {cure}"
            )

    def summed(
        self, measure: Callable[[Model, Iterable[Scored]], Iterable[T]], model: Model, merge: Callable[[T, T], T]
    ) -> T:
        """What `measure` finds in the batches with the help of another model, merged."""
        if self.local is not None:
            return reduce(merge, measure(model, self.local))
        with self.batches.broadcast(model) as shared:
            merged = self.batches.map(lambda batches: measure(shared(), batches)).reduce(merge)
        assert merged is not None
        return merged

    def teach(self, online: OnlineModel, negative_rate: float = 1.0) -> int:
        """Returns the passes over the rows."""
        layout, lesson = online.trained.layout, Lesson(self.plan, len(online.trained.labels), negative_rate)
        if self.local is not None:
            examples = Labelled.joined([lesson.to_learn(batch) for batch in self.local])
            return online.learn(examples, self.plan, self.tally.rows)
        passes = 0
        for step in self.plan.steps(self.tally.rows):
            online.posterior.wait(step.periods)
            with ExitStack() as caches:
                blocks = caches.enter_context(self.batches.map(partial(blocks_of, lesson, step, layout)).cached())
                if rows := blocks.map(partial(map, len)).reduce(add):
                    used = used_columns(blocks, layout.width)
                    objective = DistributedObjective(blocks, used, caches)
                    passes += online.posterior.learn(objective, used.members(), rows, step.shock)
        online.finish(self.plan, self.tally.rows)
        return passes


def check_settings(old: Model, config: Config) -> None:
    """A setting is applied or refused, never just recorded."""
    trained = parse_config(old.settings)
    fixed = (key for key, _ in described_keys() if key.startswith(_FIXED_IN_TRAINING))
    changed = [
        key for key in fixed if reduce(getattr, key.split("."), config) != reduce(getattr, key.split("."), trained)
    ]
    used = [column.name for column in as_trained(old).converter.needed]
    if find_names(set(config.data.exclude) - set(trained.data.exclude), used):
        changed.append("data.exclude")
    if changed:
        raise UserError(
            f"A refresh keeps the model's columns, trees and penalties, so it cannot apply {listing(changed)}. Leave "
            "that out, or train a new model with it."
        )
