"""Making a candidate and measuring it against the current model, on days that are read only once."""

import json
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from pyspark.sql import types as T

from gbdtlr_spark.errors import listing
from gbdtlr_spark.learning.plan import ALL_NEW
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.progress import log
from gbdtlr_spark.report.provenance import without_secrets
from gbdtlr_spark.scoring.evaluate import compare_table
from gbdtlr_spark.storage.folder import Folder
from gbdtlr_spark.storage.format import model_from_files
from gbdtlr_spark.storage.model_folder import REPORT, RUN, checked_files, model_files, model_id, read_run, write_model
from gbdtlr_spark.training.fit import fit_model
from gbdtlr_spark.training.record import Fitted
from gbdtlr_spark.training.refresh import refresh_model
from gbdtlr_spark.workflows.daily.days import Days
from gbdtlr_spark.workflows.daily.plan import Plan
from gbdtlr_spark.workflows.daily.promotion import APPROVED
from gbdtlr_spark.workflows.daily.schema import too_new, with_known_roles
from gbdtlr_spark.workflows.inputs import Opened


@dataclass(frozen=True)
class Candidates:
    days: Days
    served: Opened | None
    rival: Opened | None  # the same, unless it has learned the gate's day, as when a date is run again

    def make(self, plan: Plan) -> Folder:
        run = self.days.run
        if plan.base and not plan.days:
            return run.registry.model_folder(plan.base)
        log.info("%s: learning from %s", plan.method, ", ".join(map(str, plan.days)))
        output = run.folder / plan.method
        if plan.base:
            files = self._refreshed(run.registry.model_folder(plan.base), plan.days)
        else:
            files = self._retrained(plan.days, output).with_lineage(plan.days[-1]).with_input(run.source).files()
        write_model(output, files, overwrite=True)
        return output

    def finish(self, plan: Plan, candidate: Folder) -> None:
        """Once it has passed, the candidate learns the gate's day too. One that was made today keeps its record."""
        day = self.days.gate_day
        log.info("refresh: learning from %s, the day that the candidate has passed on", day)
        files = self._refreshed(candidate, [day])
        if plan.days:
            before, now = checked_files(candidate), json.loads(files[RUN])
            run = json.loads(before[RUN])
            run |= {key: now[key] for key in ("run_date", "weights")}
            run |= {"days": [*map(str, plan.days), str(day)], "rows": run["rows"] + now["rows"]}
            files = model_files(model_from_files(files), run, before[REPORT].decode())
        write_model(self.days.run.folder / APPROVED, files, overwrite=True)

    def _refreshed(self, folder: Folder, days: list[date]) -> dict[str, bytes]:
        """Where conversions come late, the earlier days are read again, for those that have come since."""
        run, base = self.days.run, self.days.run.opened(folder)
        state, seen_until = base.stored.learning, ALL_NEW
        if state.labels_until is not None and state.learned_until is not None:
            days = [day for day in self.days.window if day < days[0] and not self.days.failures[day]] + days
            seen_until = state.learned_until
        refreshed = refresh_model(self.days.on(days), base.stored, base.config, seen_until=seen_until)
        record = refreshed.run(read_run(folder), model_id(folder), days[-1])
        return refreshed.files(record | {"input": without_secrets(run.source)})

    def _retrained(self, days: list[date], output: Folder) -> Fitted:
        rows, config = self.days.on(days), self.days.run.config
        if waiting := too_new(self.days.health, days[0]):
            log.info("retrain: leaving out %s until the whole window has it", listing(waiting))
            rows = replace(rows, schema=T.StructType([each for each in rows.schema if each.name not in waiting]))
        if self.served:
            config = with_known_roles(config, rows, as_trained(self.served.stored).converter.needed)
        return fit_model(rows, config, resume_in=output)

    def measure(self, candidate: Folder) -> dict[str, Any]:
        """By today's label and weights, whatever the models were trained with, so that they can be compared.

        The logged labels bear the effects of training-only columns, so here both models get to see those.
        """
        days, opened = self.days, self.days.run.opened(candidate)
        log.info("gate: evaluating %s on %s", candidate, days.gate_day)
        rival = None if self.rival is None or str(self.rival.folder) == str(opened.folder) else self.rival
        models = [as_trained(each.model) for each in (rival, opened) if each]
        group = days.run.config.data.group_column
        result = compare_table(days.on([days.gate_day]), models, opened.config, group, ranks=False)
        return {
            "metrics": result["models"][-1],
            "replaced_metrics": result["models"][0] if self.rival else None,
            "differences": result["differences"] or None,
        }
