"""The one way in which a loop over rows is compiled.

A compiled loop checks no index, so its caller must. It is compiled again for each type, layout and writability of
its arrays, and its copy on disk is renewed only when its own file changes: call no compiled function of another file.
"""

import os
from collections.abc import Callable
from tempfile import TemporaryFile
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compiled by numba at its first call, and kept on disk for later processes. It releases the GIL."""
    try:
        dispatcher = njit(nogil=True, cache=True)(function)
        folder = str(dispatcher.stats.cache_path)
        os.makedirs(folder, exist_ok=True)  # for a module in a zip, numba does not check it
        TemporaryFile(dir=folder).close()
    except (RuntimeError, OSError):  # no folder is writable, so each process compiles for itself
        dispatcher = njit(nogil=True)(function)
    return cast(Function, dispatcher)


def _bit_count(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


# Inside a compiled loop, the number of bits that are set in a uint64. numba lacks `numpy.bitwise_count`.
bit_count = cast(Callable[[Any], int], intrinsic(_bit_count))
