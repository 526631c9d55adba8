"""Each page as one HTML file: no scripts, no links to other files, and every user's text escaped."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from statistics import median
from typing import TYPE_CHECKING, Any

from gbdtlr_spark.errors import LONGEST_LINE, LONGEST_VALUE, shortened
from gbdtlr_spark.report.plots import (
    Axis,
    backtest_plot,
    effect_plot,
    l1_plot,
    over_periods,
    period_plots,
    quality_plots,
)
from gbdtlr_spark.report.verdict import MEASURED_ON, comparison, quoted_names, verdict_of

if TYPE_CHECKING:
    from jinja2 import Template

_DIRECTION_MARKS = re.compile("[\u202a-\u202e\u2066-\u2069]")  # one in a name would reverse the sentence after it
_WIDE_LIMIT = 1.0  # of PSI: a column with such a limit is always changing, so its plot would only alarm
_SMALL_MOVE = 0.2  # in log-odds: no smaller one fills a bar
_CONDITIONS, _MONITORED = 10, 5  # the most that a page shows


def render_report(run: Mapping[str, Any]) -> str:
    """`run` is what `run.json` holds."""
    insights = run["insights"]
    conditions = [*insights["values"][:_CONDITIONS], *insights["rules"][:_CONDITIONS]]
    conditions.sort(key=lambda each: -abs(each["effect"]) * math.sqrt(each["support"]))
    run = _all_shortened({**run, "insights": insights | {"values": conditions[:_CONDITIONS], "rules": []}})
    curves = run["insights"]["curves"]
    reach = max((abs(point["effect"]) for curve in curves for point in curve["points"]), default=0.0)
    ablations, label = run.get("parts") or {}, run["settings"].get("data", {}).get("label")
    excesses = [end for name, each in ablations.items() if name != "constant" for end in each["excess_interval"]]
    importance = {each["column"]: each["effect"] for each in run["insights"]["importance"]}
    return _template().render(
        title=f"Model report: {label}" if label else "Model report",
        body="report.html.j2",
        run=run,
        label=label,
        classes=list(run["class_shares"]),
        measured_on=MEASURED_ON[run["validation"]],
        verdict=verdict_of(run),
        ablations=ablations,
        comparisons={name: comparison(run, name) for name in ablations},
        excess_axis=Axis.covering("", min(excesses, default=0), max(excesses, default=0)),
        quality_plots=quality_plots(run),
        period_plots=period_plots(run),
        curves=[(each, None if each["kind"] == "category" else effect_plot(each, reach)) for each in curves],
        reach=reach,
        l1_plot=l1_plot(run),
        importance=importance,
        ranked=sorted(run["columns"], key=lambda column: -importance[column["name"]]),
        settings=_shown_settings(run["settings"]),
    )


def render_monitor(result: Mapping[str, Any]) -> str:
    """`result` is what `gbdtlr monitor` prints."""
    result = _all_shortened(result)
    periods, names = result["periods"], [_or_missing(each["period"]) for each in result["periods"]]
    drifted = [each for each in result["columns"] if each["state"] != "stable"]
    steady = [each for each in result["columns"] if each["state"] == "stable" and each["limit"] < _WIDE_LIMIT]
    shown = [result["score"], *[*drifted, *steady][:_MONITORED]]
    plots = []
    if periods:
        for each in shown:
            indices = [period["psi"].get(each["name"]) for period in periods]
            limits = [period["limit"].get(each["name"], each["limit"]) for period in periods]
            plots.append(over_periods(f"PSI of {each['name']}", names, indices, median(limits)))
        if result["mean_probability"] is not None:
            plots.append(over_periods("Mean probability", names, [each["mean_probability"] for each in periods]))
        plots.append(over_periods("Rows", names, [each["rows"] for each in periods]))
    return _template().render(
        title="Stability against training",
        body="monitor.html.j2",
        result=result,
        shown=shown,
        period_plots=plots,
        flagged=[each for each in periods if each["drifted"]],
        most_moved=max([_SMALL_MOVE, *(each["moved_score"] for each in result["columns"])]),
    )


def render_backtest(days: Sequence[str], entropies: Mapping[str, Sequence[float | None]]) -> str:
    """`entropies` has each policy's normalized entropy on each of the days."""
    return _template().render(title="Backtest", body="backtest.html.j2", plot=backtest_plot(days, entropies))


def _all_shortened(value: Any, limit: int = LONGEST_VALUE) -> Any:
    """Shorten every text in a JSON value. A rule may be longer, because it is made of several names and values."""
    if isinstance(value, Mapping):
        limits = {"text": LONGEST_LINE, "brief": LONGEST_LINE, "input": LONGEST_LINE}
        return {_all_shortened(key): _all_shortened(each, limits.get(key, limit)) for key, each in value.items()}
    if isinstance(value, list):
        return [_all_shortened(each, limit) for each in value]
    return _DIRECTION_MARKS.sub("\ufffd", shortened(value, limit)) if isinstance(value, str) else value


def _shown_settings(settings: Mapping[str, Any]) -> dict[str, str]:
    """Only the settings that affect the model, because reports are shared and Spark properties may hold secrets."""
    sections = ("data", "features", "trees", "linear", "sampling")
    flat = {f"{section}.{key}": value for section in sections for key, value in settings.get(section, {}).items()}
    flat |= {"seed": settings["seed"]} if "seed" in settings else {}
    return {key: json.dumps(value, ensure_ascii=False) for key, value in flat.items()}


def _figure(value: float | None, spec: str = ".4f") -> str:
    return "–" if value is None else format(value, spec).replace("-", "−")


def _or_missing(text: str | None) -> str:
    return "(missing)" if text is None else text


def _percent(share: float) -> str:
    """A small share keeps two digits."""
    return f"{share:.1%}" if share >= 0.01 else f"{max(share * 100, 1e-4):.2g}%" if share else "0%"


@cache
def _template() -> "Template":
    import jinja2

    folder = files(__package__)
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(lambda name: folder.joinpath(name).read_text("utf-8")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "percent": _percent, "whole": "{:,.0f}".format}
    environment.filters |= {"or_missing": _or_missing, "names": quoted_names}
    return environment.get_template("page.html.j2")
