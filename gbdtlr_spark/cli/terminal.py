"""Names and values from users' data stay text on a terminal, whichever command prints them."""

import re
from collections.abc import Iterable
from typing import Any, TextIO

# Control codes but the tab and the newline, marks that reorder or break a line, and halves of surrogate pairs.
_CODES = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """Each code is spelled as JSON spells it, so that a JSON result keeps its meaning."""
    return _CODES.sub(lambda code: f"\\u{ord(code[0]):04x}", text)


class VisibleStream:
    """A text stream that passes on no code for a terminal to obey."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(visible(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self._stream.writelines(map(visible, lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
