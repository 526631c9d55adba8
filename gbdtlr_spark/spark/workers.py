"""Spark's Python workers collect all garbage after every task.

That walks every object of pandas, scipy and numba, and takes longer than most tasks. Frozen objects are not walked.
"""

import gc
import os
import sys


class _ImportFreezer:
    """After a full collection, freezes what is left if modules have come since it last did.

    Imports end, so only a few tasks' objects are ever frozen. Those are still freed, unless they form a cycle.
    """

    def __init__(self) -> None:
        self._modules = 0

    def __call__(self, phase: str, details: dict[str, int]) -> None:
        if phase == "stop" and details["generation"] == 2 and len(sys.modules) > self._modules:
            self._modules = len(sys.modules)
            gc.freeze()


def freeze_imports_in_workers() -> None:
    """Does nothing in a driver, or in a worker that serves only one task."""
    if os.environ.get("SPARK_REUSE_WORKER"):
        gc.callbacks.append(_ImportFreezer())
