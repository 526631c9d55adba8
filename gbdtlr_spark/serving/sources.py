"""Finding a model's columns in dicts, pandas frames and Arrow tables."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.values.columns import MANY_ROWS, find_names, no_such_columns
from gbdtlr_spark.values.converter import Converter
from gbdtlr_spark.values.nested import flattened_row

_MOST_LAYOUTS = 1_024


def as_rows(source: Any) -> Any:
    """A list of dicts, a pandas frame or an Arrow table. A frame's index is among its columns, if it has a name."""
    if type(source) is dict or isinstance(source, Mapping):
        return [source]
    if isinstance(source, list | tuple | pa.Table | pa.RecordBatch):
        return source
    if hasattr(source, "iloc") and source.ndim == 2:
        levels = [name for name in source.index.names if name is not None and name not in source.columns]
        return source.reset_index(levels) if levels else source
    if hasattr(source, "__arrow_c_stream__"):  # polars and DuckDB, among others
        with suppress(ValueError, TypeError):  # it is a single column
            # polars streams its text as views, which pyarrow cannot convert before version 18.
            return pa.table(source.to_arrow() if hasattr(source, "to_arrow") else source)
    raise _not_rows(source)


def names_of(rows: Any) -> list[str]:
    """Of what `as_rows` gave."""
    if isinstance(rows, pa.Table | pa.RecordBatch):
        return rows.schema.names
    if not isinstance(rows, list | tuple):
        return list(map(str, rows.columns))
    try:
        return list(map(str, set().union(*rows)))
    except TypeError:  # what is no row is refused when it is read
        return []


class ColumnFinder:
    """Finds the columns that a converter needs. A table must have them all; a key that a dict lacks is missing."""

    def __init__(self, converter: Converter) -> None:
        self._converter = converter
        self.names = [column.name for column in converter.needed]
        self._depth = max((name.count(".") for name in self.names), default=0)
        self._layouts: dict[tuple[str, ...], list[str | None]] = {}

    def columns(self, rows: Any) -> list[Any]:
        """For each needed column, an Arrow array or a sequence of Python's values."""
        if isinstance(rows, pa.Table | pa.RecordBatch):
            return self._converter.arrays(rows)
        if isinstance(rows, list | tuple):
            return list(zip(*self.values(rows), strict=True)) or [()] * len(self.names)
        present = names_of(rows)
        starts = tuple(f"{name}." for name in present) if self._depth else ()
        if fields := [name for name in self.names if name.startswith(starts) and name not in present]:
            self._converter.names_in([*present, *fields])
            return self.columns(rows.to_dict("records"))  # in pandas, a struct is a column of dicts
        return [_of_series(rows[rows.columns[present.index(name)]]) for name in self._converter.names_in(present)]

    def values(self, rows: Sequence[Any]) -> list[list[Any]]:
        """For each dict, its value of each needed column."""
        flats = list(map(self.flat, rows))
        if len(rows) >= MANY_ROWS:
            self._refuse_absent(flats)
        return [list(map(flat.get, self._own_names(tuple(flat)))) for flat in flats]

    def flat(self, row: Any) -> dict[Any, Any]:
        if type(row) is not dict and not isinstance(row, Mapping):
            raise _not_rows(row)
        return flattened_row(row, self._depth)

    def found_in(self, present: Sequence[str]) -> dict[str, str]:
        return find_names(self.names, present, [*self._converter.reserved, *self._converter.unused])

    def _own_names(self, present: tuple[str, ...]) -> list[str | None]:
        if (names := self._layouts.get(present)) is None:
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts.clear()
            names = self._layouts[present] = list(map(self.found_in(present).get, self.names))
        return names

    def _refuse_absent(self, flats: Sequence[dict[str, Any]]) -> None:
        """A struct that is there stands for all its fields, since it may be null or sparse."""
        layouts = set(map(tuple, flats))
        present = set().union(*layouts)
        found = {name for each in layouts for name, own in zip(self.names, self._own_names(each), strict=True) if own}
        found |= {name for name in self.names if "." in name and name.partition(".")[0] in present}
        if absent := [name for name in self.names if name not in found]:
            raise no_such_columns(absent, sorted(present), "the model was trained on")


def _of_series(series: Any) -> Any:
    if series.dtype != object:
        with suppress(pa.ArrowException, TypeError, UnicodeError):
            return pa.array(series.array, from_pandas=True)
    return series.tolist()


def _not_rows(source: object) -> UserError:
    return UserError(
        f"Rows need their columns' names, but a {type(source).__name__} was given. Pass a dict, a list of dicts, "
        "a pandas frame, or an Arrow table or stream, such as a polars frame."
    )
