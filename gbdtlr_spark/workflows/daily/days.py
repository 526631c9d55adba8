"""The days that a run reads: their rows, what is wrong with each, and which one the gate judges on."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, timedelta

from gbdtlr_spark.model.stability import NO_DISTRIBUTIONS, broken_columns
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.progress import log
from gbdtlr_spark.readers import Table, read_table
from gbdtlr_spark.readers.health import Health, day_column, health_by_day
from gbdtlr_spark.readers.window import on_days
from gbdtlr_spark.scoring.monitor import counts_by_day
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.registry import Version
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.workflows.daily.guards import guard_failures, usual_day
from gbdtlr_spark.workflows.daily.run import Run
from gbdtlr_spark.workflows.daily.schema import before_arrival, without_unused
from gbdtlr_spark.workflows.inputs import Opened


@dataclass(frozen=True)
class Days:
    run: Run
    gate_day: date
    for_training: bool  # whether text was typed from its values, as new trees need, and not by the current model
    table: Table  # cached
    health: dict[date, Health]
    failures: dict[date, list[str]]
    usual: Health | None  # what the days were held against

    @classmethod
    def read(
        cls,
        run: Run,
        gate_day: date,
        current: Version | None,
        served: Opened | None,
        for_training: bool,
        caches: ExitStack,
    ) -> "Days":
        """Days are held against the usual day on record with the current version, which only a promotion moves."""
        # One day more steadies the median, and makes a feed that has stopped a rejection, not an empty window.
        span = [gate_day - timedelta(back) for back in range(run.config.window.days + 1, -1, -1)]
        log.info("guards: checking %s to %s", span[1], gate_day)
        needed = as_trained(served.stored).converter.needed if served else []
        table = read_table(
            run.spark,
            run.source,
            run.config.updated({"window.days": len(span)}),
            run_date=gate_day,
            expected=needed if served and not for_training else None,
            caches=caches,
            evolving=True,
        )
        table = caches.enter_context(table.cached(table.columns))
        health = before_arrival(health_by_day(table, run.config, checksums=True), needed)
        on_record = current.evidence.get("usual_day") if current else None
        usual = Health(**on_record) if on_record else usual_day(health.values())
        watched = without_unused(usual, served.stored) if usual and served else usual
        guards = run.config.pipeline.guards
        failures = {day: guard_failures(health.get(day), watched, guards, run.has_final_labels) for day in span}
        if served and guards.broken_columns:
            for day, broken in _broken_by_day(table, as_trained(served.model), run.config).items():
                failures[day] = failures[day] or broken
        return cls(run, gate_day, for_training, table, health, failures, usual)

    @property
    def window(self) -> list[date]:
        """The days that may be learned from."""
        return list(self.failures)[1:-1]

    @property
    def next_usual(self) -> Health | None:
        return usual_day(self.health[day] for day, failures in self.failures.items() if not failures)

    def pending(self) -> dict[date, int]:
        """The last days, as far back as each has rows without a label, with the number of those.

        The rest of such a day waits too: labels of one class often come first. If no day is complete, none is pending.
        """
        waiting: dict[date, int] = {}
        for day in reversed(self.failures):
            if day not in self.health or not self.health[day].unlabelled:
                return dict(reversed(waiting.items())) if day in self.health else {}
            waiting[day] = self.health[day].unlabelled
        return {}

    def on(self, days: Sequence[date]) -> Table:
        config = self.run.config
        return on_days(self.table, str(config.window.column), days, Notation.of(config.input.model_dump()))


def _broken_by_day(table: Table, model: Model, config: Config) -> dict[date, list[str]]:
    if not model.distributions:
        log.warning("%s So no broken column will be noticed until new trees are grown.", NO_DISTRIBUTIONS)
    counts = counts_by_day(table, model, day_column(table, config))
    return {
        day: [f"{reason} (pipeline.guards.broken_columns)" for reason in broken_columns(model, own)]
        for day, own in counts.items()
    }
