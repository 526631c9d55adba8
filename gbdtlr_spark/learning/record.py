"""The `run.json` of a model that has learned more rows."""

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any

from gbdtlr_spark import __version__
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.storage.model_folder import last_learned_day

# What training found out about the columns and the trees, which learning does not change or measure again.
_INHERITED = ("columns", "leaks", "crosses", "target_statistics", "trees", "penalties", "curves", "insights")


def continued_run(parent: Mapping[str, Any], parent_id: str | None, model: Model, **own: Any) -> dict[str, Any]:
    """`parent` is the run of the model that it started from. Without days of its own, it keeps that one's last."""
    run: dict[str, Any] = {key: parent[key] for key in _INHERITED if key in parent} | {
        "version": __version__,
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "parent": parent_id,
        "settings": model.settings,
        "weights": {
            "occurring": len(model.weights.columns) + len(model.weights.zeroed),
            "nonzero": len(model.weights.columns),
        },
        "run_date": None,
        "days": [],
        "parts": {},
        **own,
    }
    last_day = last_learned_day(parent)
    if last_day and not (run["days"] or run["run_date"]):
        run["days"] = [last_day]
    return run
