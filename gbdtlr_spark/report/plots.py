"""The data and axes of every plot. The template `plot.html.j2` draws them as inline SVG.

matplotlib would add about a second to every training run, and is a large dependency for a few line plots.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_spark.report.verdict import wilson_interval

Points = Sequence[tuple[float, float]]

_MOST_DOTS = 62
_LONGEST_TICK, _TICK_CHARACTERS = 16, 51  # in one label, and along an axis


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]  # increasing; the first and the last are the axis's ends
    labels: Sequence[str]

    @classmethod
    def covering(cls, title: str, low: float, high: float, percent: bool = False, min_step: float = 0.0) -> "Axis":
        """About five round ticks."""
        span = max(high - low, abs(high) * 1e-7) or 1.0
        power = 10.0 ** math.floor(math.log10(span / 5))
        step = max(next(power * each for each in (1, 2, 5, 10) if power * each * 5 >= span * 0.999), min_step)
        first = math.floor(low / step + 1e-9)
        ticks = [step * each for each in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
        decimals = max(0, -math.floor(math.log10(step) + 1e-9) - 2 * percent)
        return cls(title, ticks, [f"{tick:,.{decimals}{'%' if percent else 'f'}}" for tick in ticks])

    @classmethod
    def naming(cls, title: str, names: Sequence[str]) -> "Axis":
        """Each name has a place of its own, and as many are shown as fit."""
        names = [name if len(name) <= _LONGEST_TICK else f"{name[: _LONGEST_TICK - 1]}…" for name in names]
        gaps = max(1, _TICK_CHARACTERS // (max(map(len, names)) + 3) - 1)
        last = max(len(names) - 1, 1)
        ticks = np.unique(np.linspace(0, last, gaps + 1).round()).astype(int).tolist()
        return cls(title, ticks, [names[tick] if tick < len(names) else "" for tick in ticks])

    def fraction(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return min(max((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0.0), 1.0)


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    x: Axis
    y: Axis
    lines: Sequence[Points]
    reference: Points = ()  # a dashed line
    dots: bool = False
    error_bars: Sequence[tuple[float, float, float]] = ()  # x, low, high
    legend: Sequence[str] = ()  # a name for each line


def quality_plots(run: Mapping[str, Any]) -> list[Plot]:
    """Calibration, ROC and precision-recall. There are none unless the validation rows have exactly two classes."""
    curves = run["curves"]
    if "roc" not in curves:
        return []
    roc, precision = curves["roc"], curves["precision_recall"]
    rate, recall = precision["precision"][-1], Axis.covering("Recall (true positive rate)", 0, 1, True)
    return [
        _calibration(curves["calibration"]),
        Plot(
            "ROC",
            f"The area under the curve is {run['metrics']['auc']:.3f}. A random model follows the dashed line, and KS "
            "is the curve's greatest height above it.",
            Axis.covering("False positive rate", 0, 1, True),
            recall,
            [list(zip(roc["false_rate"], roc["recall"], strict=True))],
            [(0, 0), (1, 1)],
        ),
        Plot(
            "Precision and recall",
            f"Average precision is {run['metrics']['pr_auc']:.3f}. A random model gets {rate:.3g}, the dashed line.",
            recall,
            Axis.covering("Precision", 0, max(precision["precision"]), True),
            [list(zip(precision["recall"], precision["precision"], strict=True))],
            [(0, rate), (1, rate)],
        ),
    ]


def _calibration(deciles: Mapping[str, list[float]]) -> Plot:
    predicted, observed, rows = (np.array(deciles[name]) for name in ("predicted", "observed", "rows"))
    low, high = wilson_interval(observed, rows)
    top = min(max(predicted.max(), high.max()), 1.0)
    x, y = (Axis.covering(title, 0, top, True) for title in ("Predicted rate", "Observed rate"))
    return Plot(
        "Calibration",
        "Deciles of the prediction, with 95% intervals. The dashed line is perfect calibration.",
        x,
        y,
        [list(zip(predicted, observed, strict=True))],
        [(0, 0), (x.ticks[-1], x.ticks[-1])],
        dots=True,
        error_bars=list(zip(predicted, low, high, strict=True)),
    )


def over_periods(
    title: str, periods: Sequence[str], values: Sequence[float | None], level: float | None = None
) -> Plot:
    """Periods without a value are left out. `level` is a dashed line; without one, the axis starts at zero."""
    line = [(place, value) for place, value in enumerate(values) if value is not None]
    ends = [value for _, value in line] + ([0.0] if level is None else [0.9 * level, 1.1 * level])
    x, y = Axis.naming("", periods), Axis.covering("", min(ends), max(ends))
    reference = [] if level is None else [(0, level), (x.ticks[-1], level)]
    return Plot(title, "", x, y, [line], reference, dots=len(line) <= _MOST_DOTS)


def period_plots(run: Mapping[str, Any]) -> list[Plot]:
    periods, metrics = run["periods"], run["metrics"]
    if not periods:
        return []
    measures = {
        "normalized_entropy": "Normalized entropy",
        "gini": "Gini",
        "accuracy": "Accuracy",
        "calibration": "Calibration",
    }
    names = [each["period"] for each in periods]
    return [
        over_periods(title, names, [each[key] for each in periods], metrics[key])
        for key, title in measures.items()
        if key in metrics
    ]


def effect_plot(curve: Mapping[str, Any], reach: float) -> Plot:
    """A number's effect against its value, with the values evenly spaced. `reach` is the largest effect of any."""
    points = [point for point in curve["points"] if point["value"] is not None]
    missing = [point for point in curve["points"] if point["value"] is None]
    x = Axis.naming(
        "", [_time(each["value"]) if curve["kind"] == "time" else _number(each["value"]) for each in points]
    )
    return Plot(
        curve["name"],
        "".join(f"Missing, in {each['share']:.1%} of the rows: {each['effect']:+.2f}" for each in missing),
        x,
        Axis.covering("Effect on the log-odds", -reach, reach),
        [list(enumerate(point["effect"] for point in points))],
        [(0, 0), (x.ticks[-1], 0)],
        dots=True,
    )


def _time(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e10 else f"{value:.3g}"


def l1_plot(run: Mapping[str, Any]) -> Plot | None:
    if not (path := run.get("l1_path")):
        return None
    counts, losses = ([point[name] for point in path] for name in ("nonzero", "log_loss"))
    kept = min(path, key=lambda point: abs(point["l1"] - run["penalties"]["l1"]))
    y = Axis.covering("Held-out log loss", min(losses), max(losses))
    return Plot(
        "L1 regularization path",
        "Each dot is one L1 strength. The dashed line marks the one that was chosen.",
        Axis.covering("Nonzero weights", 0, max(counts), min_step=1),
        y,
        [list(zip(counts, losses, strict=True))],
        [(kept["nonzero"], y.ticks[0]), (kept["nonzero"], y.ticks[-1])],
        dots=True,
    )


def backtest_plot(days: Sequence[str], entropies: Mapping[str, Sequence[float | None]]) -> Plot:
    """One line for each policy, without the days whose normalized entropy is undefined."""
    lines = [[(day, value) for day, value in enumerate(each) if value is not None] for each in entropies.values()]
    values = [value for line in lines for _, value in line] or [1.0]
    x = Axis.naming("Test day", days)
    y = Axis.covering("Normalized entropy", min(values), max(values))
    return Plot("Normalized entropy by day", "Lower is better.", x, y, lines, dots=True, legend=list(entropies))
