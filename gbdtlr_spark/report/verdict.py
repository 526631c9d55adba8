"""What a run's metrics mean, in plain sentences that claim no more than the validation rows can show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_spark.errors import shortened

MEASURED_ON = {
    "random": "held-out rows",
    "time": "latest rows",
    "position": "last rows",
    "group": "held-out rows",
    "given": "validation rows",
    "none": "training rows",
}
MIN_MINORITY_ROWS = 30  # with fewer rows outside the majority class, normal intervals are not reliable

_HOW_HELD_OUT = {
    "random": "Rows were held out at random.",
    "time": "The latest rows were held out.",
    "position": "The last rows of the input were held out.",
    "group": "Rows were held out at random, with all copies of a row on one side.",
    "given": "Your own validation rows were held out, and never trained on.",
    "none": "There were too few rows to hold any out.",
}
_SLIGHT_GAIN = 0.02
_RELIANCE_ON_AN_ID = 0.03  # the log loss that it saves, as a share
_ALLOWED_BIAS = 0.05
_SIGNIFICANT_LOG_RATIO = math.log(20)  # by chance, a held-out likelihood ratio reaches 20 at most once in 20 times
_BASELINES = {"trees": "its trees alone", "linear": "the linear model alone"}
_VERBS = {"worse": "beats", "no clear difference": "is not clearly different from", "better": "loses to"}


@dataclass(frozen=True)
class Verdict:
    headline: str
    sentences: list[str]
    warnings: list[str]
    is_good: bool


def verdict_of(run: Mapping[str, Any]) -> Verdict:
    headline, is_good = _headline(run)
    sentences = [how_held_out(run["validation"], run.get("validation_column")), _against_constant(run)]
    if _can_judge(run, run["metrics"]):
        sentences += [_calibration(run["metrics"], run["curves"]), _against_ablations(run)]
    sentences += about_new_rows(run)
    return Verdict(headline, list(filter(None, sentences)), _warnings(run), is_good and run["solver"]["converged"])


def cure_for(stop_reason: str) -> str:
    """The setting to raise when a fit did not converge."""
    return "linear.max_passes" if stop_reason == "pass limit" else "linear.l2 or linear.tolerance"


def how_held_out(method: str, column: str | None) -> str:
    if column is None:
        return _HOW_HELD_OUT[method]
    name = f"“{shortened(column)}”"
    return {
        "time": f"The latest rows by {name} were held out.",
        "position": f"The input is sorted by {name}, so the last rows of each of its values were held out.",
        "group": f"Whole values of {name} were held out, so the metrics are those of new ones.",
    }.get(method, _HOW_HELD_OUT[method])


def about_new_rows(run: Mapping[str, Any]) -> list[str]:
    """Why the next rows may do worse than the held-out ones, and how to hold rows out so that the metrics show it."""

    def figures(metrics: Mapping[str, Any]) -> str:
        auc = "" if metrics.get("auc") is None else f" and the AUC is {metrics['auc']:.3f}"
        return f"the log loss is {metrics['log_loss']:.4f}{auc}"

    sentences, ids = [], run.get("new_ids", [])
    for each in ids:
        name = f"“{shortened(each['column'])}”"
        if each["metrics"]:
            sentences.append(
                f"On the {each['share']:.1%} of held-out rows whose {name} is new, {figures(each['metrics'])}."
            )
        else:
            sentences.append(
                f"Few held-out rows have a new {name}. With a new one in every row, {figures(each['if_all_new'])}."
            )
    if run["validation"] in ("random", "position") and ids and ids[0]["excess_loss"] > _RELIANCE_ON_AN_ID:
        name = shortened(ids[0]["column"])
        sentences.append(f"If most rows to come will have a new “{name}”, set data.group_column to it.")
    return sentences


def comparison(run: Mapping[str, Any], ablation: str) -> str:
    """How one ablation compares with the full model on the same rows."""
    metrics = run["parts"][ablation]
    if not _can_judge(run, metrics):
        return "too few rows to tell"
    low, high = metrics["excess_interval"]
    return "worse" if low > 0 else "better" if high < 0 else "no clear difference"


def wilson_interval(rate: Any, rows: Any) -> tuple[Any, Any]:
    """The 95% interval of a rate observed on so many rows, for numbers or arrays."""
    z2_per_row = 1.96**2 / rows
    half_width = np.sqrt(z2_per_row * rate * (1 - rate) + z2_per_row**2 / 4)
    middle = rate + z2_per_row / 2
    return (middle - half_width) / (1 + z2_per_row), (middle + half_width) / (1 + z2_per_row)


def _class_shares(curves: Mapping[str, Any]) -> np.ndarray:
    """The classes' shares of the validation rows."""
    if "confusion" in curves:
        return np.sum(curves["confusion"], axis=1) / np.sum(curves["confusion"])
    rate = np.average(curves["calibration"]["observed"], weights=curves["calibration"]["rows"])
    return np.array([1 - rate, rate])


def _can_judge(run: Mapping[str, Any], metrics: Mapping[str, Any]) -> bool:
    """Whether `metrics` come from enough held-out rows."""
    if run["validation"] == "none" or None in (metrics["normalized_entropy"], run["metrics"]["normalized_entropy"]):
        return False
    return round(metrics["rows"] * (1 - _class_shares(run["curves"]).max())) >= MIN_MINORITY_ROWS


def _headline(run: Mapping[str, Any]) -> tuple[str, bool]:
    metrics = run["metrics"]
    if run["leaks"]:
        return "These metrics may be too good to be true.", False
    if not _can_judge(run, metrics):
        return "There is too little validation data to judge this model.", False
    if (entropy := metrics["normalized_entropy"]) >= 1:
        return "This model is no better than a constant prediction.", False
    shares = _class_shares(run["curves"])
    constant_loss = -shares @ np.log(np.where(shares > 0, shares, 1))
    is_significant = metrics["rows"] * constant_loss * (1 - entropy) > _SIGNIFICANT_LOG_RATIO
    if not is_significant or (run.get("parts") and comparison(run, "constant") in ("no clear difference", "better")):
        return "This model is not clearly better than a constant prediction.", False
    return (
        f"This model is {'slightly' if entropy > 1 - _SLIGHT_GAIN else 'clearly'} better than a constant prediction.",
        True,
    )


def _against_constant(run: Mapping[str, Any]) -> str:
    rows, entropy = run["metrics"]["rows"], run["metrics"]["normalized_entropy"]
    where = f"{rows:,} {MEASURED_ON[run['validation']]}".removesuffix("s" * (rows == 1))
    if entropy is None:
        return f"Only one class occurs in the {where}."
    side = "below" if entropy < 1 else "above"
    return f"On the {where}, its log loss is {abs(1 - entropy):.1%} {side} that of always predicting the base rate."


def _calibration(metrics: Mapping[str, Any], curves: Mapping[str, Any]) -> str:
    if (ratio := metrics["calibration"]) is None:
        return ""
    if "accuracy" in metrics:
        accuracy = metrics["accuracy"]
        return f"Its accuracy is {accuracy:.1%}, and its own probabilities predict {ratio * accuracy:.1%}."
    rate = _class_shares(curves)[1]
    low, high = wilson_interval(rate, metrics["rows"])
    gap = f"{abs(ratio - 1):.1%} {'more' if ratio > 1 else 'fewer'} positives than there are"
    if abs(ratio - 1) < 0.0005:
        gap = "as many positives as there are"
    if abs(ratio - 1) <= _ALLOWED_BIAS and (high - low) / 2 <= _ALLOWED_BIAS * rate:
        return f"It is well calibrated on average: it predicts {gap}."
    if low <= ratio * rate <= high:
        return f"It predicts {gap}, which is within the sampling error of ±{(high - low) / 2 / rate:.0%}."
    return f"Its probabilities are too {'high' if ratio > 1 else 'low'}: it predicts {gap}."


def _against_ablations(run: Mapping[str, Any]) -> str:
    if not (run.get("parts") and run["trees"]["count"]):
        return ""
    results = {baseline: comparison(run, name) for name, baseline in _BASELINES.items()}
    groups = {verb: [name for name in results if results[name] == result] for result, verb in _VERBS.items()}
    clauses = [f"{verb} {' and '.join(names)}" for verb, names in groups.items() if names]
    return f"It {', and '.join(clauses)}." if clauses else ""


def quoted_names(names: Sequence[str]) -> str:
    return ", ".join(f"“{name}”" for name in names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")


def _warnings(run: Mapping[str, Any]) -> list[str]:
    warnings, solver = [], run["solver"]
    if leaks := run["leaks"]:
        names = quoted_names(leaks)
        warnings.append(
            f"Likely leak: {names} {'each ' * (len(leaks) > 1)}alone predicts the label almost perfectly. If it is "
            "not known at prediction time, list it in data.exclude and train again."
        )
    if not solver["converged"]:
        warnings.append(
            f"The fit did not converge ({solver['stop_reason']}), so the model is worse than it could be. "
            f"Raise {cure_for(solver['stop_reason'])}."
        )
    if run["validation"] == "none":
        warnings.append("No rows could be held out. Every metric is measured on training rows, so it is optimistic.")
    elif not _can_judge(run, run["metrics"]):
        warnings.append(
            f"Fewer than {MIN_MINORITY_ROWS} of the {MEASURED_ON[run['validation']]} are outside the majority class, "
            "so every metric is noisy. Train on more rows, or raise data.validation_share."
        )
    return warnings
