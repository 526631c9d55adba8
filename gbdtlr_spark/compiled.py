"""The one way in which a loop over rows is compiled.

A compiled loop checks no index, so its caller must. It is compiled again for each type, layout and writability of
its arrays, and its copy on disk is renewed only when its own file changes: call no compiled function of another file.
"""

import os
import sys
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from inspect import getsource
from pathlib import Path
from tempfile import gettempdir
from typing import Any, TypeVar, cast

import numba
from numba import njit, types
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compiled by numba at its first call, and kept on disk for later processes. It releases the GIL."""
    try:
        function.__code__ = function.__code__.replace(co_filename=_lasting_copy(function.__module__))
        dispatcher = njit(nogil=True, cache=True)(function)
    except (RuntimeError, OSError):  # nothing can be kept, so each process compiles for itself
        dispatcher = njit(nogil=True)(function)
    return cast(Function, dispatcher)


@cache
def _lasting_copy(module: str) -> str:
    """numba keeps its work by a file's path, which on a cluster is new for each job. A copy's path follows its text."""
    source = getsource(sys.modules[module]).encode()
    copy = _private_folder() / f"{sha256(source).hexdigest()[:32]}.py"
    if not copy.exists():
        partial = copy.with_suffix(f".{os.getpid()}")
        partial.write_bytes(source)
        partial.replace(copy)
    return str(copy)


def _private_folder() -> Path:
    """What is kept there is run, so nobody else may write to it."""
    user = os.getuid() if os.name == "posix" else 0
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or gettempdir(), f"gbdtlr-numba-{numba.__version__}-{user}")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != user or status.st_mode & 0o022:
        raise PermissionError(folder)
    return folder


def _bit_count(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(*arguments)


# Inside a compiled loop, the number of bits that are set in a uint64. numba lacks `numpy.bitwise_count`.
bit_count = cast(Callable[[Any], int], intrinsic(_bit_count))
