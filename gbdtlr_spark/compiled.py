"""The one way in which a loop over rows is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compiled by numba at its first call, and kept on disk for later processes. It releases the GIL."""
    return cast(Function, njit(cache=True, nogil=True)(function))
