"""The package's log, and the lines that every fit writes to it."""

import logging
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gbdtlr_spark.linear.solver import Solution

log = logging.getLogger("gbdtlr_spark")

COUNT = "gbdtlr_count"  # a record with this attribute moves a progress bar: what is counted, how many, and of how many


def log_pass(number: int, value: float) -> None:
    log.info("  pass %d: objective %.6f", number, value, extra={COUNT: ("pass", number, None)})


def log_trees(grown: int, planned: int | None) -> None:
    log.info("  %d%s trees", grown, f" of {planned}" if planned else "", extra={COUNT: ("trees", grown, planned)})


def finish_progress() -> None:
    """Takes any progress bar off the screen, before a result is printed."""
    for handler in log.handlers:
        handler.flush()


def warn_of_early_stop(solution: "Solution", cure: str) -> None:
    if not solution.converged:
        log.warning(
            "THE LOGISTIC REGRESSION DID NOT CONVERGE (%s after %d passes, residual %.2g), so the model is worse than "
            "it could be. %s",
            solution.stop_reason,
            solution.passes,
            solution.residual,
            cure,
        )
