"""Lists, maps and structs, and their limits."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.values.arrays import as_pairs
from gbdtlr_spark.values.vectors import is_list, is_vector

MAX_ITEMS = 1_000  # in one row's list
MAX_DEPTH = 24  # structs and lists inside one another; Arrow allows 64 levels, of which a map takes two


def flattened(table: pa.Table | pa.RecordBatch, whole: Collection[str] = ()) -> dict[str, pa.Array]:
    """A struct's fields are columns of their own, named like `user.age`, unless it is to stay `whole`."""

    def leaves(name: str, array: Any) -> Iterator[tuple[str, pa.Array]]:
        if pa.types.is_struct(array.type) and not is_vector(array.type) and name not in whole:
            for field, child in zip(array.type, array.flatten(), strict=True):
                yield from leaves(f"{name}.{field.name}", child)
        else:
            yield name, array

    return dict(
        leaf for name, array in zip(table.schema.names, table.columns, strict=True) for leaf in leaves(name, array)
    )


def flattened_row(row: Mapping[Any, Any], depth: int, prefix: str = "") -> dict[str, Any]:
    """Likewise for dicts inside a dict, down to `depth`. They also stay whole, since they may be maps."""
    flat: dict[str, Any] = {}
    for name, value in row.items():
        flat[f"{prefix}{name}"] = value
        if depth and isinstance(value, Mapping):
            flat = flattened_row(value, depth - 1, f"{prefix}{name}.") | flat
    return flat


def too_deep(name: str) -> UserError:
    return UserError(
        f"Column {name!r} is nested more than {MAX_DEPTH} levels deep, which is the limit. Flatten it, or leave it "
        "out with data.exclude or --keep."
    )


def split_items(array: pa.Array) -> tuple[np.ndarray, pa.Array, pa.Array | None]:
    """Of lists or maps: each row's number of items, all items, and a map's values."""
    if pa.types.is_map(array.type):
        array = as_pairs(array)
    lengths, items = array.value_lengths().fill_null(0).to_numpy(), array.flatten()
    is_pairs = pa.types.is_struct(items.type) and items.type.num_fields == 2
    return (lengths, *items.flatten()) if is_pairs else (lengths, items, None)


def check_lengths(lengths: np.ndarray, name: str) -> None:
    if lengths.max(initial=0) > MAX_ITEMS:
        raise UserError(
            f"Column {name!r} has a list of {lengths.max():,} items, and the limit is {MAX_ITEMS:,}. Keep the latest "
            "or the most important ones, as with Spark's slice()."
        )


def holds_items(type: pa.DataType) -> bool:
    return pa.types.is_map(type) or is_list(type)
