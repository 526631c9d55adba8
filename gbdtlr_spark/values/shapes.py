"""What a text value looks like. A column's type is inferred from the shapes of all its values."""

from enum import IntEnum, auto
from typing import Literal

import numpy as np
import pyarrow as pa

from gbdtlr_spark.values.columns import looks_like_id
from gbdtlr_spark.values.dates import MAYBE_DATE, read_times
from gbdtlr_spark.values.notation import FALSE, NUMBER, TRUE, Notation
from gbdtlr_spark.values.text import matches


class Shape(IntEnum):
    WORD = 0
    MISSING = auto()
    BIT = auto()  # 0, 1
    WHOLE = auto()  # -7
    POINTED = auto()  # 7.0
    DECIMAL = auto()  # 7.5, 1e-3, inf
    PADDED = auto()  # 007
    LONG = auto()  # more digits than a long is sure to hold
    FORMATTED = auto()  # 1,5 or 1,000 or $5, which the settings do not explain
    BOOLEAN = auto()  # true
    ANSWER = auto()  # yes, f
    DATE = auto()  # in a spelling that can be read in only one way
    DAY_FIRST = auto()  # 31/01/2024
    MONTH_FIRST = auto()  # 01/31/2024
    EITHER_FIRST = auto()  # 01/02/2024
    CLOCK = auto()  # not a shape of its own: noted beside a date's when it has a time of day


TextType = Literal["text", "id", "long", "double", "boolean", "date"]

WHOLE_NUMBERS = frozenset({Shape.BIT, Shape.WHOLE})
NUMBERS = WHOLE_NUMBERS | {Shape.POINTED, Shape.DECIMAL, Shape.PADDED, Shape.LONG}
ORDERED_DATES = frozenset({Shape.DAY_FIRST, Shape.MONTH_FIRST, Shape.EITHER_FIRST})
DATES = ORDERED_DATES | {Shape.DATE, Shape.CLOCK}

_WHOLE = r"[-+]?(?:0|[1-9]\d{0,17})"
_GROUPED = r"[-+]?\d{1,3}(?:[,.' \x{a0}\x{202f}]\d{3})+(?:[.,]\d+)?"
_AMOUNT = rf"(?:{_GROUPED}|[-+]?\d*[.,]?\d+(?:[eE][-+]?\d+)?)"
# The first pattern that matches gives the shape.
_NUMBERS = {
    Shape.BIT: "[01]",
    Shape.WHOLE: _WHOLE,
    Shape.POINTED: _WHOLE + r"\.0*",
    Shape.PADDED: r"[-+]?0\d+",
    Shape.LONG: r"[-+]?\d+",
    Shape.DECIMAL: NUMBER,
}
_OTHERS = {
    Shape.BOOLEAN: "(?i:true|false)",
    Shape.ANSWER: f"(?i:{'|'.join(TRUE + FALSE)})",
    Shape.FORMATTED: rf"[-(]?(?:[$€£¥] ?)?{_AMOUNT}(?:[ \x{{a0}}]?[%$€£¥])?[-)]?",
}
_NO_PLAIN_WORD = rf"^(?:{'|'.join([_NUMBERS[Shape.DECIMAL], *_OTHERS.values()])})$|{MAYBE_DATE}"


def type_of_text(name: str, shapes: set[Shape]) -> TextType:
    """The one rule for a column of text, in a file of any format. `shapes` are those of its values that are there.

    An id is text in which the markers of a missing value mean null.
    """
    if not shapes:
        return "id"
    if looks_like_id(name) and not (Shape.DECIMAL in shapes and shapes <= NUMBERS - {Shape.PADDED}):
        return "long" if shapes <= WHOLE_NUMBERS | {Shape.POINTED} else "id"
    if shapes <= WHOLE_NUMBERS:
        return "long"
    if shapes == {Shape.BOOLEAN}:
        return "boolean"
    if shapes <= DATES:
        return "date"
    return "double" if shapes <= NUMBERS and not has_codes(shapes) else "text"


def has_codes(shapes: set[Shape]) -> bool:
    """Whether some of its numbers would not survive being read as numbers."""
    return Shape.PADDED in shapes or (Shape.LONG in shapes and Shape.DECIMAL not in shapes)


def shapes_of(values: pa.Array, notation: Notation) -> np.ndarray:
    """The `Shape` of each trimmed, non-null value."""
    shapes = np.where(notation.is_missing(values), Shape.MISSING, Shape.WORD)
    numbers = notation.plain_numbers(values)
    candidates = matches(numbers, _NO_PLAIN_WORD) | matches(numbers, r"^\?")
    left = np.flatnonzero(candidates & (shapes == Shape.WORD))
    for shape, pattern in (_NUMBERS | _OTHERS).items():
        if not left.size:
            return shapes
        found = matches((numbers if shape in _NUMBERS else values).take(left), f"^(?:{pattern})$")
        shapes[left[found]] = shape
        left = left[~found]
    if left.size:
        shapes[left] = _date_shapes(values.take(left))
    return shapes


def _date_shapes(values: pa.Array) -> np.ndarray:
    plain = ~np.isnat(read_times(values))
    if plain.all():
        return np.full(len(values), Shape.DATE)
    day_first, month_first = (~np.isnat(read_times(values, order)) for order in ("day-first", "month-first"))
    dotted = matches(values, r"^\d+\.")  # nobody puts the month first in 01.02.2024
    either = day_first & month_first & ~dotted
    return np.select(
        [plain, either, day_first, month_first],
        [Shape.DATE, Shape.EITHER_FIRST, Shape.DAY_FIRST, Shape.MONTH_FIRST],
        Shape.WORD,
    )
