"""What a run's figures mean, in plain sentences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

MEASURED_ON = {"hash": "held-out rows", "time": "latest rows", "none": "training rows"}

_SLIGHT_GAIN = 0.02
_ALLOWED_BIAS = 0.05
_RIVALS = {"trees": "its trees alone", "linear": "the linear model alone"}


@dataclass(frozen=True)
class Verdict:
    headline: str
    sentences: list[str]
    warnings: list[str]
    trusted: bool


def verdict_of(run: Mapping[str, Any]) -> Verdict:
    headline, trusted = _headline(run)
    sentences = [*_against_constant(run), *_calibration(run), *_against_parts(run), *_against_parent(run)]
    return Verdict(headline, sentences, _warnings(run), trusted and run["solver"]["converged"])


def standing(part: Mapping[str, Any]) -> str:
    """How a part compares with the hybrid on the same rows."""
    low, high = part["excess_interval"]
    return "worse" if low > 0 else "better" if high < 0 else "no clear difference"


def _headline(run: Mapping[str, Any]) -> tuple[str, bool]:
    entropy, parts = run["metrics"]["normalized_entropy"], run.get("parts")
    if run["leaks"]:
        return "These figures may be too good to be true.", False
    if run["validation"] == "none" or entropy is None:
        return "There are too few rows to judge this model.", False
    if entropy >= 1:
        return "This model is no better than a constant guess.", False
    if parts and standing(parts["constant"]) != "worse":
        return "This model is not clearly better than a constant guess.", False
    degree = "slightly " if entropy > 1 - _SLIGHT_GAIN else "clearly " if parts else ""
    return f"This model is {degree}better than a constant guess.", True


def _against_constant(run: Mapping[str, Any]) -> list[str]:
    metrics = run["metrics"]
    where = f"{metrics['rows']:,} {MEASURED_ON[run['validation']]}"
    if (entropy := metrics["normalized_entropy"]) is None:
        return [f"The {where} are all of one class."]
    side = "below" if entropy < 1 else "above"
    return [f"On the {where}, its log loss is {abs(1 - entropy):.1%} {side} that of always predicting the average."]


def _calibration(run: Mapping[str, Any]) -> list[str]:
    metrics = run["metrics"]
    if (ratio := metrics["calibration"]) is None:
        return []
    if "accuracy" in metrics:
        expected = ratio * metrics["accuracy"]
        return [f"Its best guess is right for {metrics['accuracy']:.1%} of them, where it expects {expected:.1%}."]
    gap = f"{abs(ratio - 1):.1%} {'more' if ratio > 1 else 'fewer'} positives than there are"
    if abs(ratio - 1) < 0.0005:
        gap = "as many positives as there are"
    if abs(ratio - 1) <= _ALLOWED_BIAS:
        return [f"Its probabilities add up well: it predicts {gap}."]
    return [f"Its probabilities run {'high' if ratio > 1 else 'low'}: it predicts {gap}."]


def _against_parts(run: Mapping[str, Any]) -> list[str]:
    if not run.get("parts"):
        return []
    verbs = {"worse": "beats", "no clear difference": "is level with", "better": "loses to"}
    rivals: dict[str, list[str]] = {verb: [] for verb in verbs.values()}
    for name, rival in _RIVALS.items():
        rivals[verbs[standing(run["parts"][name])]].append(rival)
    return ["It " + ", and ".join(f"{verb} {' and '.join(names)}" for verb, names in rivals.items() if names) + "."]


def _against_parent(run: Mapping[str, Any]) -> list[str]:
    if "metrics_before" not in run:
        return []
    before, after = run["metrics_before"]["log_loss"], run["metrics"]["log_loss"]
    return [f"The refresh took the log loss on these rows from {before:.4f} to {after:.4f}."]


def _warnings(run: Mapping[str, Any]) -> list[str]:
    warnings = []
    if leaks := run["leaks"]:
        names = ", ".join(f"“{name}”" for name in leaks[:8]) + (f" and {len(leaks) - 8} more" if leaks[8:] else "")
        warnings.append(
            f"Likely leak: {names} {'each ' * (len(leaks) > 1)}alone predicts the label almost perfectly. If it is "
            "not known at prediction time, list it in data.exclude and train again."
        )
    if not run["solver"]["converged"]:
        warnings.append(
            f"The fit did not converge ({run['solver']['stop_reason']}), so the model is worse than it could be. "
            "Raise linear.max_passes."
        )
    if run["validation"] == "none":
        warnings.append("No rows could be held out. Every figure is measured on training rows, and flatters the model.")
    return warnings
