"""From the shapes of a text column's values to its type, or to a refusal."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.text.survey import Profile
from gbdtlr_spark.values.columns import DURATION, Column, find_names, is_row_number, looks_like_id, name_key
from gbdtlr_spark.values.dates import COMPACT_FORMATS
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.shapes import DATES, NUMBERS, ORDERED_DATES, WHOLE_NUMBERS, Shape, has_codes, type_of_text

if TYPE_CHECKING:
    from gbdtlr_spark.settings.config import Config

log = logging.getLogger(__name__)

Role = Literal["text", "id", "label", "infer", "number", "boolean", "timestamp"]

_BOOLEANS = {Shape.BOOLEAN, Shape.ANSWER, Shape.BIT}
_STRAY_SHARE = 0.1
_AS_CATEGORY = " If the column is a category, list it in data.categorical."


@dataclass(frozen=True)
class Conversion:
    """An id is text in which the markers of a missing value mean null."""

    type: Literal["text", "id", "long", "double", "boolean", "date", "timestamp"]
    date_order: str | None = None


@dataclass(frozen=True)
class ReadOptions:
    """What a table is read for: training if `expected` is None, and otherwise a model of those columns."""

    config: Config
    expected: Sequence[Column] | None = None
    caches: ExitStack | None = None  # if given, parsed text is cached until this closes
    evolving: bool = False  # whether files may differ in their columns and types, as a log's do over time
    # For rows that join a training table: its columns of text, and the order of day and month in its dates.
    texts: Collection[str] = ()
    date_orders: Mapping[str, str] = field(default_factory=dict)

    def notation(self, *, delimited: bool = False) -> Notation:
        """Only delimited text follows a country's way of writing numbers."""
        notation = Notation.of(self.config.input.model_dump())
        if notation.decimal == notation.thousands:
            raise UserError(f"input.decimal and input.thousands are both {notation.decimal!r}. Change one of them.")
        return notation if delimited else Notation(notation.missing)

    def known_keys(self) -> set[str]:
        """The name keys of the columns that the table is thought to have."""
        data = self.config.data
        names = [data.label, data.time_column, data.weight_column, self.config.window.column]
        return _keys(names) | _keys(column.name for column in self.expected or ())

    @property
    def allows_change(self) -> bool:
        """Files that differ are refused only where they would decide a new model's columns unawares."""
        return self.evolving or self.expected is not None

    def is_timed(self, name: str) -> bool:
        """Whether durations are read with their unit. A model that learned from Spark's integers gets those."""
        timed = _keys(column.name for column in self.expected or () if column.time_format == DURATION)
        return self.expected is None or name_key(name) in timed

    def can_do_without(self, name: str) -> bool:
        key = name_key(name)
        is_spare = is_row_number(name) or name == "_c0" or key in _keys(self.config.data.exclude)
        return key not in self.known_keys() and (self.allows_change or is_spare)

    def roles(self, names: Sequence[str]) -> dict[str, Role]:
        data, expected = self.config.data, {column.name: column for column in self.expected or ()}

        def named(*wanted: str | None) -> set[str]:
            return set(find_names(filter(None, wanted), names, expected).values())

        label, excluded, categorical = named(data.label), named(*data.exclude), named(*data.categorical)
        texts = named(*data.lists, *self.texts)
        numeric, times = named(data.weight_column, *data.numeric), named(data.time_column, self.config.window.column)
        columns = {name: expected[own] for own, name in find_names(expected, names, [*label, *excluded]).items()}

        def role(name: str) -> Role:
            column, is_listed = columns.get(name), name in categorical or "*" in data.categorical
            if name in label:
                return "label"
            if column and column.kind == "category":
                return "id" if is_listed or looks_like_id(name) else "text"
            if column and (column.kind == "number" or column.kind == "boolean" or column.kind == "timestamp"):
                return "text" if column.time_format in (*COMPACT_FORMATS, DURATION) else column.kind
            if name in numeric:
                return "number"
            if name in times and name not in categorical:
                return "infer"
            if self.expected is not None or name in excluded or name in texts:
                return "text"
            return "id" if is_listed else "infer"

        return {name: role(name) for name in names}

    def conversion(self, name: str, role: Role, profile: Profile) -> Conversion:
        shapes = set(profile)
        if role == "text" or role == "id":
            return Conversion(role)
        if role == "label":
            if shapes and shapes <= WHOLE_NUMBERS | {Shape.POINTED}:
                return Conversion("long")
            return Conversion("boolean" if shapes == {Shape.BOOLEAN} else "text")
        if role == "infer":
            return self._inferred(name, profile)
        allowed = {"number": NUMBERS | {Shape.BOOLEAN}, "boolean": _BOOLEANS, "timestamp": DATES}[role]
        if shapes - allowed:
            raise _stray(name, profile, allowed, f"it must hold {'date' if role == 'timestamp' else role}s")
        if role == "timestamp":
            return self._dates(name, profile)
        return Conversion("boolean" if role == "boolean" else "long" if shapes <= WHOLE_NUMBERS else "double")

    def _inferred(self, name: str, profile: Profile) -> Conversion:
        shapes = set(profile)
        type = type_of_text(name, shapes)
        if type == "date":
            return self._dates(name, profile)
        is_signed = any(value.startswith("+") for seen in profile.values() for value in seen.values)
        if type == "long" and is_signed and looks_like_id(name):  # a telephone number
            return Conversion("id")
        if type != "text":
            return Conversion(type)
        if not has_codes(shapes) and _nearly_all(profile, NUMBERS | {Shape.FORMATTED}):
            raise _stray(name, profile, NUMBERS, "it seems to hold numbers", _AS_CATEGORY)
        if _nearly_all(profile, DATES):
            raise _stray(name, profile, DATES, "it seems to hold dates", _AS_CATEGORY)
        if _count(profile, NUMBERS) * 2 > _count(profile, shapes):
            odd = shapes & {Shape.PADDED, Shape.LONG} or shapes - NUMBERS
            log.warning("Column %r is read as a category, as it holds %r.", name, profile[min(odd)].values[0])
        return Conversion("text")

    def _dates(self, name: str, profile: Profile) -> Conversion:
        kind: Literal["date", "timestamp"] = "timestamp" if Shape.CLOCK in profile else "date"
        if not ORDERED_DATES & set(profile):
            return Conversion(kind)
        proofs = {"day-first": profile.get(Shape.DAY_FIRST), "month-first": profile.get(Shape.MONTH_FIRST)}
        proven = {order: seen for order, seen in proofs.items() if seen}
        remembered = {name_key(column.name): column.time_format for column in self.expected or ()}
        remembered |= {name_key(each): order for each, order in self.date_orders.items()}
        order = self.config.input.date_order or min(proven, default=None) or remembered.get(name_key(name))
        if order is None:
            seen = profile[Shape.EITHER_FIRST]
            raise UserError(
                f"{seen.place}: the date {seen.values[0]!r} in column {name!r} could begin with its day or "
                'its month. Set input.date_order to "day-first" or "month-first".'
            )
        if not (proven or self.config.input.date_order):
            log.warning(
                "The dates in %r are read %s, as in training. If they are not, set input.date_order.", name, order
            )
        for other, seen in proven.items():
            if other != order:
                reason = f"{proven[order].values[0]!r} is" if order in proven else "input.date_order is"
                raise UserError(
                    f"{seen.place}: the date {seen.values[0]!r} in column {name!r} is {other}, but {reason} "
                    f"{order}. Write all its dates in one order, and set input.date_order to that."
                )
        return Conversion(kind, order)


def _keys(names: Iterable[str | None]) -> set[str]:
    return {name_key(name) for name in names if name}


def _count(profile: Profile, shapes: Set[Shape]) -> int:
    return sum(seen.count for shape, seen in profile.items() if shape in shapes and shape != Shape.CLOCK)


def _nearly_all(profile: Profile, shapes: Set[Shape]) -> bool:
    """Whether the other values are strays: rare, a single one, or two words among many values."""
    others = set(profile) - shapes
    usual, strays = (
        len({v for shape in group & set(profile) for v in profile[shape].values}) for group in (shapes, others)
    )
    rare = _count(profile, others) <= _STRAY_SHARE * _count(profile, set(profile))
    return rare or (strays <= 2 and usual > 10) or (_count(profile, others) == 1 and usual > 2)


def _stray(name: str, profile: Profile, allowed: Set[Shape], reason: str, way_out: str = "") -> UserError:
    strays = set(profile) - allowed
    shape = Shape.FORMATTED if Shape.FORMATTED in strays else min(strays)
    cure = "Correct the value, or add it to input.missing if it stands for a missing one."
    if shape == Shape.FORMATTED and allowed >= NUMBERS:
        cure = (
            'Set input.decimal ("," or ".") and input.thousands to the signs that this file uses (a model keeps '
            "those of its training), and write numbers without units or brackets."
        )
    seen, count = profile[shape], _count(profile, strays)
    more = f" ({count:,} values do not fit)" if count > 1 else ""
    return UserError(f"{seen.place}: column {name!r} has {seen.values[0]!r}, but {reason}{more}. {cure}{way_out}")
