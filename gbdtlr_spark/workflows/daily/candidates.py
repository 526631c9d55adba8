"""Making a candidate and measuring it against the current model, on days that are read only once."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from pyspark.sql import types as T

from gbdtlr_spark.errors import listing
from gbdtlr_spark.model.training_only import as_trained
from gbdtlr_spark.progress import log
from gbdtlr_spark.scoring.evaluate import compare_table
from gbdtlr_spark.storage.folder import Folder
from gbdtlr_spark.storage.model_folder import model_id, read_run, write_model
from gbdtlr_spark.training.fit import fit_model
from gbdtlr_spark.training.record import Fitted
from gbdtlr_spark.training.refresh import refresh_model
from gbdtlr_spark.workflows.daily.days import Days
from gbdtlr_spark.workflows.daily.plan import Plan
from gbdtlr_spark.workflows.daily.schema import too_new, with_known_roles
from gbdtlr_spark.workflows.inputs import Opened


@dataclass(frozen=True)
class Candidates:
    days: Days
    served: Opened | None

    def make(self, plan: Plan) -> Folder:
        log.info("%s: learning from %s", plan.method, ", ".join(map(str, plan.days)))
        run = self.days.run
        output, last = run.folder / plan.method, plan.days[-1]
        if plan.base:
            base = run.opened(run.registry.model_folder(plan.base))
            refreshed = refresh_model(self.days.on(plan.days), base.stored, base.config)
            files = refreshed.files(refreshed.run(read_run(base.folder), model_id(base.folder), last))
        else:
            files = self._retrained(plan.days, output).with_lineage(last).files()
        write_model(output, files, overwrite=True)
        return output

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
        models = [as_trained(each.model) for each in (self.served, opened) if each]
        group = days.run.config.data.group_column
        result = compare_table(days.on([days.gate_day]), models, opened.config, group, ranks=False)
        return {
            "metrics": result["models"][-1],
            "replaced_metrics": result["models"][0] if self.served else None,
            "differences": result["differences"] or None,
        }
