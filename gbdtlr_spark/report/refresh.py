"""What a refresh says of itself, on the command line and on its page."""

from collections.abc import Mapping
from typing import Any

from gbdtlr_spark.report.page import _template

_NAMES = {
    "log_loss": "log loss",
    "normalized_entropy": "normalized entropy",
    "auc": "AUC",
    "accuracy": "accuracy",
    "calibration": "calibration",
}


def figures(metrics: Mapping[str, Any]) -> str:
    return "  ".join(f"{name} {metrics[key]:.4f}" for key, name in _NAMES.items() if metrics.get(key) is not None)


def refresh_sentences(run: Mapping[str, Any]) -> list[str]:
    lines = [f"Refreshed on {run['rows']:,} rows: {run['weights']['nonzero']:,} nonzero weights, and the same trees."]
    if run["skipped_rows"]:
        lines.append(f"{run['skipped_rows']:,} more rows had been learned already.")
    if run["validation"] != "given":
        return [*lines, f"On the new rows, before they were learned:  {figures(run['metrics'])}"]
    return [
        *lines,
        f"On your {run['metrics']['rows']:,} validation rows:  {figures(run['metrics'])}",
        f"The old model on the same rows:  {figures(run['metrics_before'])}",
    ]


def render_refresh(run: Mapping[str, Any]) -> str:
    return _template().render(title="Refresh", body="refresh.html.j2", run=run, sentences=refresh_sentences(run))
