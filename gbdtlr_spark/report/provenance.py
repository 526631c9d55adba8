"""What a run was made from and with, for whoever must sign it off or repeat it."""

import platform
import re
import sys

_LIBRARIES = ("pyspark", "numpy", "scipy", "pyarrow", "numba", "xgboost")


def versions() -> dict[str, str]:
    """Python's, and those of the libraries that this process has loaded."""
    loaded = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    return {"python": platform.python_version()} | loaded


def without_secrets(source: str) -> str:
    """Reports are shared, so a URI loses its password and its query, which may hold a signature."""
    source = re.sub(r"://[^/@]*:[^@]*@", "://", source)
    return re.sub(r"\?\w+=.*", "", source) if "://" in source else source
