"""`gbdtlr daily score`: one date's rows, scored by the latest version that has not learned them."""

from datetime import date
from typing import Any

from pyspark.sql import SparkSession

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.progress import log
from gbdtlr_spark.settings.config import Config
from gbdtlr_spark.storage.model_folder import is_model
from gbdtlr_spark.storage.registry import resolve_model
from gbdtlr_spark.workflows.daily.run import Run
from gbdtlr_spark.workflows.score import score


def score_day(spark: SparkSession, config: Config, day: date, *, attempt: str | None = None) -> dict[str, Any]:
    """Writes to a folder named for the date, and replaces that date's earlier scores.

    A model that has learned from the date would flatter it, so a backfill takes the last served one that has not.
    """
    run = Run.open(spark, config, day)
    if config.pipeline.scores is None:
        raise UserError("There is nowhere to write scores. Set pipeline.scores to a folder.")
    resolve_model(run.registry.folder)  # refuses a registry that serves nothing
    version = run.registry.served_before(day)
    if version:
        model = str(run.registry.model_folder(version))
    elif (version := run.registry.admitted_on(day, within_days=0)) and is_model(run.folder / "retrain"):
        model = str(run.folder / "retrain")  # the first version, as it was before it learned the day
    else:
        log.warning("Every served version has learned from %s, so no scores are written for it.", day)
        return run.record("score", attempt, {"current": None, "rows": 0, "output": None})
    source, output = config.pipeline.score_input or run.source, f"{config.pipeline.scores.rstrip('/')}/{day}"
    choices = config.pipeline.score.model_dump(exclude_defaults=True)
    changes = run.changes() | {"window.days": 1}
    result = score(spark, model, source, output, changes=changes, run_date=day, overwrite=True, **choices)
    facts = {"current": version, "rows": result["rows"], "output": output}
    return run.record("score", attempt, facts)
