"""What a fit needs besides the method: timed stages, caches that end with it, and a thread for the driver's work."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from gbdtlr_spark.progress import log
from gbdtlr_spark.spark.errors import user_errors

T = TypeVar("T")
U = TypeVar("U")

_LIMITING = Lock()  # the limit may be the whole process's, so of fits side by side, only one sets and lifts it


class Job:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.caches = ExitStack()

    def __enter__(self) -> "Job":
        self.caches.enter_context(user_errors())
        return self

    def __exit__(self, *error: Any) -> bool | None:
        return self.caches.__exit__(*error)

    @contextmanager
    def stage(self, name: str, doing: str) -> Iterator[None]:
        log.info("%s: %s", name, doing)
        start = time.perf_counter()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0.0) + time.perf_counter() - start, 2)

    def together(self, on_cluster: Callable[[], T], on_driver: Callable[[], U]) -> tuple[T, U]:
        """Two steps that need nothing of each other. BLAS gets one thread, as more would only spin on Spark's cores."""
        with ExitStack() as limit, ThreadPoolExecutor(1) as thread:
            if _LIMITING.acquire(blocking=False):
                limit.callback(_LIMITING.release)
                limit.enter_context(threadpool_limits(1, "blas"))
            driver = thread.submit(on_driver)
            return on_cluster(), driver.result()
