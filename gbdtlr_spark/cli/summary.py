"""The few lines that end a training run."""

from typing import TYPE_CHECKING

from gbdtlr_spark.errors import listing
from gbdtlr_spark.report.refresh import figures
from gbdtlr_spark.report.verdict import about_new_rows, cure_for, how_held_out

if TYPE_CHECKING:
    from gbdtlr_spark.training.record import RunRecord

_MODELS = {"constant": "base rate", "trees": "trees alone", "linear": "logistic regression alone", "hybrid": "both"}


def summary(run: "RunRecord", output: str) -> str:
    lines = [
        f"Trained on {run.rows:,} rows: {run.trees.count} trees, "
        f"{len(run.crosses)} crosses, {run.weights['nonzero']:,} nonzero weights."
    ]
    roles = {
        "Read as ids or categories (data.numeric makes one a number)": [
            c for c in run.columns if c.used and c.kind == "category"
        ],
        "Read as lists": [c for c in run.columns if c.used and c.kind == "list"],
        "Read as times": [c for c in run.columns if c.used and c.kind == "timestamp"],
        "Unused, as they are constant or never repeat, and not needed for scoring": [
            c for c in run.columns if not c.used
        ],
    }
    lines += [f"{role}: {listing((c.name for c in columns), 40)}" for role, columns in roles.items() if columns]
    lines += [
        how_held_out(run.validation, run.validation_column),
        f"On {run.metrics['rows']:,} rows:  {figures(run.metrics)}",
        *about_new_rows(run.as_json()),
    ]
    if run.parts:
        scope = ", fitted on the sample" if run.parts["hybrid"]["rows"] < 0.9 * run.metrics["rows"] else ""
        losses = ", ".join(f"{_MODELS[name]} {part['log_loss']:.4f}" for name, part in run.parts.items())
        lines.append(f"Held-out log loss of each part{scope}: {losses}")
    if run.leaks:
        lines.append(f"LIKELY LEAK: {listing(run.leaks)}. See the warning above.")
    if not run.solver.converged:
        lines.append(f"NOT CONVERGED ({run.solver.stop_reason}): raise {cure_for(run.solver.stop_reason)}.")
    return "\n".join([*lines, f"Model: {output}", f"Report: {output.rstrip('/')}/report.html"])
