"""The report as one HTML file: no scripts, no links to other files, and every user's text escaped."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from gbdtlr_spark.report.plots import Axis, fitting_plots, quality_plots
from gbdtlr_spark.report.verdict import MEASURED_ON, standing, verdict_of

if TYPE_CHECKING:
    from jinja2 import Template


def render_report(run: Mapping[str, Any]) -> str:
    """`run` is what `run.json` holds."""
    parts = run.get("parts") or {}
    excesses = [end for name, part in parts.items() if name != "constant" for end in part["excess_interval"]]
    importance = {each["column"]: each["effect"] for each in run["insights"]["importance"]}
    return _template().render(
        run=run,
        label=run["settings"].get("data", {}).get("label"),
        classes=list(run["class_shares"]),
        measured_on=MEASURED_ON[run["validation"]],
        verdict=verdict_of(run),
        parts=parts,
        excess_axis=Axis.covering("", min(excesses, default=0), max(excesses, default=0)),
        quality_plots=quality_plots(run),
        fitting_plots=fitting_plots(run),
        importance=importance,
        ranked=sorted(run["columns"], key=lambda column: -importance[column["name"]]),
        settings=_shown_settings(run["settings"]),
    )


def _shown_settings(settings: Mapping[str, Any]) -> dict[str, str]:
    """Those that shape the model. A report is passed around, and Spark's own settings may hold secrets."""
    sections = ("data", "features", "trees", "linear", "sampling", "refresh")
    flat = {f"{section}.{key}": value for section in sections for key, value in settings.get(section, {}).items()}
    flat |= {"seed": settings["seed"]} if "seed" in settings else {}
    return {key: json.dumps(value, ensure_ascii=False) for key, value in flat.items()}


def _figure(value: float | None, spec: str = ".4f") -> str:
    return "–" if value is None else format(value, spec).replace("-", "−")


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
    environment.filters |= {"figure": _figure, "percent": _percent, "whole": "{:,.0f}".format, "standing": standing}
    return environment.get_template("report.html.j2")
