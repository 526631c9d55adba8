"""Whether a candidate may replace the current model."""

from collections.abc import Mapping
from typing import Any

from gbdtlr_spark.settings.pipeline import Gate


def gate_failures(candidate: Mapping[str, Any], current: Mapping[str, Any] | None, gate: Gate) -> list[str]:
    """The reasons to reject a candidate, given both models' metrics on the same unseen rows."""
    entropy = candidate["normalized_entropy"]
    if entropy is None:
        return ["its NE is undefined, because the gate's rows all have one label"]
    failures = []
    # Each test is written so that a NaN fails it.
    if not entropy < 1:
        failures.append(f"its NE is {entropy:.4f}, no better than a constant")
    to_beat = current["normalized_entropy"] if current else None
    if to_beat is not None and not entropy <= to_beat * (1 + gate.ne_tolerance):
        failures.append(
            f"its NE is {entropy:.5f}, worse than the current model's {to_beat:.5f} (pipeline.gate.ne_tolerance)"
        )
    calibration, factor = candidate["calibration"], gate.calibration_factor
    if calibration is not None and not 1 / factor <= calibration <= factor:
        failures.append(
            f"its calibration is {calibration:.3f}, outside {1 / factor:.3f} to {factor:.3f} "
            "(pipeline.gate.calibration_factor)"
        )
    return failures
