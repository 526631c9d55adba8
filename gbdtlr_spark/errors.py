"""The one error that is the user's to fix, and how a user's own text is quoted back."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from zlib import crc32

LONGEST_VALUE, LONGEST_LINE = 120, 4_000  # characters
_LONGEST_PATH = 400
_QUOTED = re.compile(r"""(?<!\w)(['"])(?:\\.|(?!\1)[^\\\n])*\1""")


class UserError(ValueError):
    """Bad config or data. The message names the cause and the cure; commands print it and exit with 2.

    Args:
        message: What to tell the user. Huge quoted values in it are shortened.

    >>> try:
    ...     scorer.predict({"city": "Oslo", "price": "cheap"})
    ... except UserError as error:
    ...     print("price" in str(error))
    True
    """

    def __init__(self, message: str = "") -> None:
        message = _QUOTED.sub(lambda quoted: shortened(quoted[0], _LONGEST_PATH), str(message))
        super().__init__("\n".join(shortened(line, LONGEST_LINE) for line in message.split("\n")))


def shortened(text: str, limit: int = LONGEST_VALUE) -> str:
    """Cut the middle out of a text longer than `limit`. A checksum keeps different texts apart."""
    if len(text) <= limit:
        return text
    checksum = crc32(text.encode(errors="surrogatepass"))
    return f"{text[: limit // 2]}…[{len(text):,} characters, #{checksum:08x}]…{text[-(limit // 6) :]}"


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    quoted = [repr(value) for value in values]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(map(shortened, quoted[:most])) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    nearest = get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
