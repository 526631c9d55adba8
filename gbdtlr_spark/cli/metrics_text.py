"""Metrics as tables, for a terminal."""

from collections.abc import Mapping
from typing import Any

from gbdtlr_spark.cli.tables import text_table
from gbdtlr_spark.errors import shortened

_NAMES = {
    "log_loss": "log loss",
    "normalized_entropy": "normalized entropy",
    "auc": "AUC",
    "pr_auc": "PR AUC",
    "ks": "KS",
    "gini": "Gini",
    "accuracy": "accuracy",
    "calibration": "calibration",
    "group_auc": "group AUC",
    "ndcg": "NDCG",
}
_COUNTS = {
    "rows": "rows",
    "groups": "groups",
    "ranked_groups": "groups with both classes",
    "ungrouped_rows": "rows without a group",
}
_LOSSES = ("log_loss", "normalized_entropy")
_MOST_SEGMENTS, _LONGEST_NAME = 40, 60


def evaluation_text(metrics: Mapping[str, Any]) -> str:
    lines = [[name, f"{metrics[key]:,}"] for key, name in _COUNTS.items() if key in metrics]
    lines += [[name, _figure(metrics[key])] for key, name in _NAMES.items() if key in metrics]
    tables = [text_table(lines, "lr")]
    if metrics.get("thresholds"):
        tables.append(_thresholds(metrics["thresholds"]))
    if "segments" in metrics:
        tables.append(_segments(metrics["segments"]))
    return "\n\n".join(tables)


def comparison_text(result: Mapping[str, Any]) -> str:
    first, second = result["models"]
    lines = [["", "A", "B", "B - A", "95% interval", "better"]]
    for key, each in result["differences"].items():
        figures = [_figure(first[key]), _figure(second[key]), _figure(each["difference"], "+.5f")]
        lines.append([_NAMES[key], *figures, _ends(each["interval"], "+.5f"), _better(key, each["interval"])])
    units = f"groups by {shown(result['group'])}" if result["group"] else "rows"
    names = [each["model"] or f"the column {shown(each['score_column'])}" for each in (first, second)]
    title = f"A: {names[0]}\nB: {names[1]}\n{result['rows']:,} rows; the intervals resample {units}."
    segments = [_compared_segments(result["segments"])] if "segments" in result else []
    return "\n\n".join([title, text_table(lines, "lrrrrl"), *segments])


def _compared_segments(segments: list[dict[str, Any]]) -> str:
    lines = [["column", "value", "rows", "A", "B", "B - A", "95% interval", "better"]]
    for each in segments[:_MOST_SEGMENTS]:
        loss, names = each["differences"]["log_loss"], [shown(each["column"]), shown(each["value"])]
        figures = [*(_figure(own["log_loss"]) for own in each["models"]), _figure(loss["difference"], "+.5f")]
        verdict = [_ends(loss["interval"], "+.5f"), _better("log_loss", loss["interval"])]
        lines.append([*names, f"{each['rows']:,}", *figures, *verdict])
    return f"Log loss by segment, first where B loses most\n{text_table(lines, 'llrrrrrl')}{_more(segments)}"


def _more(segments: list[dict[str, Any]]) -> str:
    rest = len(segments) - _MOST_SEGMENTS
    return f"\nand {rest:,} more; --json prints them all." if rest > 0 else ""


def _better(key: str, interval: list[float] | None) -> str:
    if key == "calibration" or interval is None:  # its best value is 1, not its highest
        return ""
    if interval[0] <= 0 <= interval[1]:
        return "cannot tell"
    return "B" if (interval[1] < 0) == (key in _LOSSES) else "A"


def _thresholds(rows: list[dict[str, float]]) -> str:
    lines = [["threshold", "rows above", "precision", "recall", "F1"]]
    for row in rows:
        shares = (f"{row[key]:.1%}" for key in ("share", "precision", "recall"))
        lines.append([f"{row['threshold']:.4g}", *shares, f"{row['f1']:.3f}"])
    return text_table(lines, "rrrrr")


def _segments(segments: list[dict[str, Any]]) -> str:
    keys = ["normalized_entropy", "calibration", "accuracy" if "accuracy" in segments[0] else "auc"]
    lines = [["column", "value", "rows", "positives", *(_NAMES[key] for key in keys)]]
    for each in segments[:_MOST_SEGMENTS]:
        names = [shown(each["column"]), shown(each["value"])]
        figures = (f"{_figure(each[key], '.3f')} ({_ends(each['intervals'][key], '.3f')})" for key in keys)
        lines.append([*names, f"{each['rows']:,}", _figure(each["positives"], ","), *figures])
    return f"Segments, the worst first, with 95% intervals\n{text_table(lines, 'llrrlll')}{_more(segments)}"


def shown(text: str | None) -> str:
    """A value must not be able to move the cursor or break a line."""
    if text is None:
        return "(missing)"
    return shortened(text if text.isprintable() else repr(text), _LONGEST_NAME)


def _figure(value: float | None, spec: str = ".4f") -> str:
    return "-" if value is None else format(value, spec)


def _ends(interval: list[float] | None, spec: str) -> str:
    return "-" if interval is None else f"{interval[0]:{spec}} to {interval[1]:{spec}}"
