"""The one error that is the user's to fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad config or data. The message names the cause and the cure; commands print it and exit with 2."""


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    quoted = [repr(value) for value in values]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
