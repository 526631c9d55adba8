"""Raw rows as `Rows`, at the least cost for a request: columns that are read by the same rules are read together."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain
from operator import iadd, itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.serving.inputs import converted_values, keys_of, lines_of, plain_numbers
from gbdtlr_spark.serving.sources import ColumnFinder, as_rows, names_of
from gbdtlr_spark.values.columns import Column, find_names
from gbdtlr_spark.values.converter import Converter
from gbdtlr_spark.values.keys import NORMALIZATION
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.rows import Rows, category_sources, list_sources, number_sources

FEW_ROWS = 12  # a request of so few is never checked for respelt values
_STACKED_ROWS = 4_000  # up to here, the fixed cost of Arrow's functions matters more than a copy
_MOST_SPLITS = 64
_DICT = frozenset({dict})


@dataclass(frozen=True)
class _Group:
    """Needed columns that are read by the same rules."""

    columns: list[Column]
    places: list[int]  # among the needed columns
    lines: np.ndarray  # (columns, the lines that each has): in `Rows.keys` for categories, else in `Rows.numbers`
    notation: Notation

    @cached_property
    def rules(self) -> Column:
        return self.columns[0]

    @cached_property
    def may_be_respelt(self) -> bool:
        return self.rules.kind == "category" and self.rules.normalization != NORMALIZATION

    @cached_property
    def _getter(self) -> Callable[[Any], Any]:
        return itemgetter(*(column.name for column in self.columns))

    @cached_property
    def _all_lines(self) -> np.ndarray | slice:
        """A slice is quicker, where they follow one another."""
        lines = self.lines.ravel()
        return slice(int(lines[0]), int(lines[-1]) + 1) if (np.diff(lines) == 1).all() else lines

    def values(self, rows: Sequence[dict[str, Any]]) -> list[Any]:
        """Row after row. Raises KeyError unless the rows have the columns' exact names."""
        found = map(self._getter, rows)
        return reduce(iadd, found, []) if len(self.columns) > 1 else list(found)

    def columns_of(self, values: list[Any]) -> list[list[Any]]:
        return [values[place :: len(self.columns)] for place in range(len(self.columns))]

    def fill(self, rows: Rows, values: list[Any]) -> None:
        """From Python's values, row after row."""
        if self.rules.kind == "category":
            rows.keys[self._all_lines] = keys_of(values, self.rules, self.notation).reshape(-1, len(self.columns)).T
            return
        is_plain = self.rules.kind in ("number", "boolean") and not self.rules.time_format
        numbers = plain_numbers(values) if is_plain else None
        if numbers is None:
            numbers = lines_of(values, self.rules, self.notation).T
        rows.numbers[self._all_lines] = numbers.reshape(len(rows), -1).T

    def converted(self, columns: list[Any]) -> list[tuple[list[int], pa.Array]]:
        """Arrays that hold one or more columns end to end, each with the places of those in the group."""
        if len(columns[0]) <= _STACKED_ROWS and len(columns) > 1:
            with suppress(UserError, pa.ArrowException):  # column by column, the message names the right one
                return [(at, converted_values(each, self.rules, self.notation)) for at, each in _stacked(columns)]
        return [([at], converted_values(each, self.columns[at], self.notation)) for at, each in enumerate(columns)]


class RowReader:
    """Reads a model's columns out of raw rows. Other columns are ignored."""

    def __init__(self, converter: Converter) -> None:
        self.converter, self._finder = converter, ColumnFinder(converter)
        nulls = [converted_values(pa.nulls(1), each, converter.notation) for each in converter.needed]
        self._blank = converter.rows(converter.with_unused(nulls, 1))
        self._lists = [source.column for source in list_sources(converter.columns)]
        self._groups = list(_groups(converter))
        self._splits: dict[tuple[Any, ...], tuple[RowReader, RowReader]] = {}

    def converted(self, source: Any) -> list[pa.Array]:
        """One array for each of the model's columns."""
        source = as_rows(source)
        pairs = zip(self._finder.columns(source), self.converter.needed, strict=True)
        arrays = [converted_values(values, column, self.converter.notation) for values, column in pairs]
        return self.converter.with_unused(arrays, len(source))

    def read(self, source: Any, shared: Mapping[str, Any] | None = None) -> tuple[Rows, dict[str, pa.Array]]:
        """What `Converter.rows` gives; and by name, the converted categories that may have been respelt."""
        source = as_rows(source)
        if shared is None:
            return self._read(source, self._blank)
        if not isinstance(shared, Mapping):
            raise UserError(f"`shared` must be a dict of columns and their values, not a {type(shared).__name__}.")
        common, own = self._split(shared)
        if twice := find_names(common._finder.names, names_of(source), [*own._finder.names, *self.converter.reserved]):
            raise UserError(f"Both `shared` and the rows have {listing(twice)}. Give each column in only one place.")
        return own._read(source, common._read([shared], self._blank)[0])

    def _split(self, shared: Mapping[str, Any]) -> tuple["RowReader", "RowReader"]:
        """A reader of the columns in `shared`, which include all fields of its structs, and one of the others."""
        present, converter, names = tuple(self._finder.flat(shared)), self.converter, self._finder.names
        if (split := self._splits.get(present)) is None:
            structs = tuple(f"{name}." for name in shared if not any(each.startswith(f"{name}.") for each in present))
            common = {*self._finder.found_in(present), *(name for name in names if name.startswith(structs))}
            first, second = (
                RowReader(replace(converter, unused={*converter.unused, *others}))
                for others in (set(names) - common, common)
            )
            if len(self._splits) >= _MOST_SPLITS:
                self._splits.clear()
            split = self._splits[present] = first, second
        return split

    def _read(self, source: Any, base: Rows) -> tuple[Rows, dict[str, pa.Array]]:
        """`base` is one row, which gives the columns that this reader does not need."""
        count = len(source)
        lists = tuple(each[np.zeros(count, np.intp)] for each in base.lists) if base.lists else ()
        rows = Rows(base.numbers.repeat(count, axis=1), base.keys.repeat(count, axis=1), lists)
        if isinstance(source, (list, tuple)):
            left = self._fill_from_dicts(rows, source) if count else []
        else:
            columns = self._finder.columns(source)
            left = [(group, [columns[place] for place in group.places]) for group in self._groups if count]
        return self._with_columns(rows, left) if left else (rows, {})

    def _fill_from_dicts(self, rows: Rows, dicts: Sequence[Any]) -> list[tuple[_Group, list[Any]]]:
        """Returns the groups that must be read column by column, with their columns."""
        left = []
        for group, values in zip(self._groups, self._values_by_group(dicts), strict=True):
            if group.rules.kind == "list" or (group.may_be_respelt and len(dicts) > FEW_ROWS):
                left.append((group, group.columns_of(values)))
                continue
            try:
                group.fill(rows, values)
            except UserError:  # its message names the group's first column
                left.append((group, group.columns_of(values)))
        return left

    def _values_by_group(self, dicts: Sequence[Any]) -> list[list[Any]]:
        if _DICT.issuperset(map(type, dicts)):
            try:
                return [group.values(dicts) for group in self._groups]
            except KeyError:
                pass
        values = self._finder.values(dicts)
        return [[row[place] for row in values for place in group.places] for group in self._groups]

    def _with_columns(self, rows: Rows, groups: list[tuple[_Group, list[Any]]]) -> tuple[Rows, dict[str, pa.Array]]:
        count, lists = len(rows), list(rows.lists)
        texts: dict[str, pa.Array] = {}
        for group, columns in groups:
            for places, array in group.converted(columns):
                read = Converter((group.rules,), group.notation).rows([array])
                is_category = group.rules.kind == "category"
                target, found = (rows.keys, read.keys) if is_category else (rows.numbers, read.numbers)
                target[group.lines[places].T] = found.reshape(-1, len(places), count)
                if read.lists:
                    lists[self._lists.index(group.rules)] = read.lists[0]
                if group.may_be_respelt:
                    texts |= {
                        group.columns[place].name: array.slice(at * count, count) for at, place in enumerate(places)
                    }
        return replace(rows, lists=tuple(lists)), texts


def _groups(converter: Converter) -> Iterator[_Group]:
    lines, alike = defaultdict(list), defaultdict(list)
    for sources in (number_sources(converter.columns), category_sources(converter.columns)):
        for line, source in enumerate(sources):
            lines[source.column].append(line)
    for place, column in enumerate(converter.needed):
        is_category = column.kind == "category"
        rules = replace(column, name="", numeric_ids=is_category and column.holds_ids)
        alike[column if column.kind == "list" else rules].append(place)
    for places in alike.values():
        columns = [converter.needed[place] for place in places]
        yield _Group(columns, places, np.array([lines[column] for column in columns]), converter.notation)


def _stacked(columns: Sequence[Any]) -> Iterator[tuple[list[int], Any]]:
    """The columns of each type, end to end, with their places."""
    by_type = defaultdict(list)
    for place, column in enumerate(columns):
        by_type[getattr(column, "type", None)].append(place)
    for type, places in by_type.items():
        chunks = [chunk for place in places for chunk in getattr(columns[place], "chunks", [columns[place]])]
        yield places, list(chain.from_iterable(chunks)) if type is None else pa.chunked_array(chunks)
