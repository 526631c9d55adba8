"""The few lines that end a training run."""

from typing import Any

from gbdtlr_spark.errors import listing

_WHERE = {"hash": "held-out rows", "time": "latest rows", "none": "training rows (too few to hold any out)"}
_NAMES = {
    "log_loss": "log loss",
    "normalized_entropy": "NE",
    "auc": "AUC",
    "accuracy": "accuracy",
    "calibration": "calibration",
}


def _figures(metrics: dict[str, Any]) -> str:
    return "  ".join(f"{name} {metrics[key]:.4f}" for key, name in _NAMES.items() if metrics.get(key) is not None)


def summary(run: dict[str, Any], output: str) -> str:
    lines = [
        f"{'Trained' if run['command'] == 'train' else 'Refreshed'} on {run['rows']:,} rows: {run['trees']['count']} "
        f"trees, {len(run['crosses'])} crosses, {run['weights']['nonzero']:,} weights.",
        f"On {run['metrics']['rows']:,} {_WHERE[run['validation']]}:  {_figures(run['metrics'])}",
    ]
    if "metrics_before" in run:
        lines.append(f"The old model on the same rows:  {_figures(run['metrics_before'])}")
    if run.get("parts"):
        scope = ", fitted on the sample" if run["parts"]["hybrid"]["rows"] < 0.9 * run["metrics"]["rows"] else ""
        losses = "  ".join(f"{name} {part['log_loss']:.4f}" for name, part in run["parts"].items())
        lines.append(f"Log loss of each part{scope}:  {losses}")
    if run["leaks"]:
        lines.append(
            f"LIKELY LEAK: {listing(run['leaks'])} alone predicts the label almost perfectly. If it is not known "
            "at prediction time, list it in data.exclude and train again."
        )
    if not run["solver"]["converged"]:
        lines.append(f"NOT CONVERGED ({run['solver']['stop_reason']}): raise linear.max_passes.")
    return "\n".join([*lines, f"Model: {output}", f"Report: {output.rstrip('/')}/report.html"])
