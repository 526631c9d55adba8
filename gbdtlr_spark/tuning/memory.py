"""Whether the weights fit on the driver."""

from gbdtlr_spark.linear.memory import check_memory
from gbdtlr_spark.settings.training import Linear

_CURE = "Lower features.hash_bits or features.crosses, or raise linear.memory_gb or the driver's memory overhead."


def check_fits(weights: int, linear: Linear, container_gb: float | None) -> None:
    check_memory(weights, linear.l1 != 0, container_gb if linear.memory_gb == "auto" else linear.memory_gb, _CURE)
