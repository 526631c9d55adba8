"""The geometry of the report's plots. The template `plot.html.j2` draws them as inline SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]  # rising; the first and the last are the axis's ends
    labels: Sequence[str]

    @classmethod
    def covering(cls, title: str, low: float, high: float, percent: bool = False, least_step: float = 0.0) -> "Axis":
        """About five round ticks."""
        span = max(high - low, abs(high) * 1e-7) or 1.0
        power = 10.0 ** math.floor(math.log10(span / 5))
        step = max(next(power * each for each in (1, 2, 5, 10) if power * each * 5 >= span * 0.999), least_step)
        first = math.floor(low / step + 1e-9)
        ticks = [step * each for each in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]
        decimals = max(0, -math.floor(math.log10(step) + 1e-9) - 2 * percent)
        return cls(title, ticks, [f"{tick:,.{decimals}{'%' if percent else 'f'}}" for tick in ticks])

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return min(max((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0.0), 1.0)


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    x: Axis
    y: Axis
    line: Points
    guide: Points = ()  # dashed
    dots: bool = False
    whiskers: Sequence[tuple[float, float, float]] = ()  # x, low, high


def quality_plots(run: Mapping[str, Any]) -> list[Plot]:
    """None past two classes, or where the measured rows are of one class."""
    curves = run["curves"]
    if "roc" not in curves:
        return []
    roc, precision = curves["roc"], curves["precision_recall"]
    rate, caught = precision["precision"][-1], Axis.covering("Positives caught", 0, 1, True)
    return [
        _calibration(curves["calibration"]),
        Plot(
            "ROC",
            f"The area under the curve is {run['metrics']['auc']:.3f}. Guessing follows the dashed line.",
            Axis.covering("Negatives flagged", 0, 1, True),
            caught,
            list(zip(roc["false_rate"], roc["recall"], strict=True)),
            [(0, 0), (1, 1)],
        ),
        Plot(
            "Precision and recall",
            f"Average precision is {run['metrics']['pr_auc']:.3f}. Guessing gives {rate:.3g}, the dashed line.",
            caught,
            Axis.covering("Flagged rows that are positive", 0, max(precision["precision"]), True),
            list(zip(precision["recall"], precision["precision"], strict=True)),
            [(0, rate), (1, rate)],
        ),
    ]


def _calibration(tenths: Mapping[str, list[float]]) -> Plot:
    """The whiskers are Wilson's 95% intervals."""
    predicted, observed, rows = (np.array(tenths[name]) for name in ("predicted", "observed", "rows"))
    pull = 1.96**2 / rows
    middle = (observed + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4) / (1 + pull)
    top = min(max(predicted.max(), (middle + reach).max()), 1.0)
    x, y = (Axis.covering(title, 0, top, True) for title in ("Predicted rate", "Observed rate"))
    return Plot(
        "Calibration",
        "Tenths of the rows, with 95% intervals. The dashed line is perfect.",
        x,
        y,
        list(zip(predicted, observed, strict=True)),
        [(0, 0), (x.ticks[-1], x.ticks[-1])],
        dots=True,
        whiskers=list(zip(predicted, middle - reach, middle + reach, strict=True)),
    )


def fitting_plots(run: Mapping[str, Any]) -> list[Plot]:
    solver = run["solver"]
    ending = "It converged" if solver["converged"] else f"It stopped early ({solver['stop_reason']})"
    values = solver["objective"]
    plots = [
        Plot(
            "Convergence",
            f"The final fit, on all rows. {ending} after {run['passes']} pass{'es' * (run['passes'] != 1)}.",
            Axis.covering("Step", 0, len(values) - 1, least_step=1),
            Axis.covering("Log loss plus penalty", min(values), max(values)),
            list(enumerate(values)),
            dots=len(values) <= 30,
        )
    ]
    if path := run.get("l1_path"):
        counts, losses = ([point[name] for point in path] for name in ("nonzero", "log_loss"))
        kept = min(path, key=lambda point: abs(point["l1"] - run["penalties"]["l1"]))
        y = Axis.covering("Held-out log loss", min(losses), max(losses))
        plots.append(
            Plot(
                "The price of sparsity",
                "Each dot is one L1 strength. The dashed line marks the one that was kept.",
                Axis.covering("Weights", 0, max(counts), least_step=1),
                y,
                list(zip(counts, losses, strict=True)),
                [(kept["nonzero"], y.ticks[0]), (kept["nonzero"], y.ticks[-1])],
                dots=True,
            )
        )
    return plots
