"""What local mode forks its Python workers from: Spark's own daemon, with the slow imports done once."""

import gc
import os
import sys
from importlib import import_module

_USED = (
    "readers",
    "scoring.evaluate",
    "training.boosting.hard_rows",
    "training.leaf_udf",
    "training.objective",
    "training.scan",
)

if __name__ == "__main__":
    # Spark puts zipped sources first, which have to be compiled at every start. Installed ones do not.
    sys.path.sort(key=lambda path: path.endswith((".zip", ".jar")))
    for name in ("pandas", "pyspark.ml.linalg", *(f"gbdtlr_spark.{each}" for each in _USED)):
        import_module(name)
    import_module("numba.core.registry").cpu_target.target_context.refresh()  # a fifth of a second in each worker
    daemon = import_module("pyspark.daemon")
    gc.freeze()  # the daemon collects garbage after every task
    # A task's errors travel through the JVM. All that is left here is a traceback whenever Spark stops reading early.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    daemon.manager()
