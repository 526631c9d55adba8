"""A column's type in its files, in Spark and in the table. Arrow's types describe all three."""

from collections.abc import Callable
from contextlib import suppress

import pyarrow as pa
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from gbdtlr_spark.values.arrays import plain_type
from gbdtlr_spark.values.text import is_numeric
from gbdtlr_spark.values.vectors import is_list

_INSTANT = pa.timestamp("us", "UTC")
_SIGNED = {pa.uint8(): pa.int16(), pa.uint16(): pa.int32(), pa.uint32(): pa.int64(), pa.uint64(): pa.decimal128(20)}


def arrow_type(type: T.DataType) -> pa.DataType | None:
    """As Spark hands it to Python. None if it cannot."""
    with suppress(TypeError):
        return _arrow_type(type)
    return None


def _arrow_type(type: T.DataType) -> pa.DataType:
    """pyspark's own function asks for a timestamp's zone in a different way in each version."""
    if isinstance(type, T.StructType):
        return pa.struct([(field.name, _arrow_type(field.dataType)) for field in type])
    if isinstance(type, T.ArrayType):
        return pa.list_(pa.field("element", _arrow_type(type.elementType)))
    if isinstance(type, T.MapType):
        return pa.map_(_arrow_type(type.keyType), _arrow_type(type.valueType))
    return _INSTANT if type == T.TimestampType() else to_arrow_type(type)


def spark_type(type: pa.DataType) -> T.DataType:
    return from_arrow_type(type, prefer_timestamp_ntz=True)


def depth_of(type: pa.DataType) -> int:
    """How many structs, lists and maps lie inside one another."""
    depth, level = 0, [type]
    while level := [child for each in level for child in _children(each)]:
        depth += 1
    return depth


def is_foreign(stored: pa.DataType) -> bool:
    """Whether it holds a time of day, a UUID or a half-precision float, which Spark cannot read."""
    is_uuid = getattr(stored, "extension_name", "") == "arrow.uuid"
    return is_uuid or pa.types.is_time(stored) or stored == pa.float16() or any(map(is_foreign, _children(stored)))


def has_calendar(type: pa.DataType) -> bool:
    return pa.types.is_date(type) or pa.types.is_timestamp(type) or any(map(has_calendar, _children(type)))


def as_spark_reads(stored: pa.DataType) -> pa.DataType:
    """For files in which Spark cannot find the types itself, as one of their columns is foreign to it."""
    type = plain_type(stored)
    if pa.types.is_dictionary(type):
        return as_spark_reads(type.value_type)
    if pa.types.is_nested(type):
        return _with_children(type, list(map(as_spark_reads, _children(type))))
    if pa.types.is_duration(type) or _is_nanoseconds(type):
        return pa.int64()
    if pa.types.is_null(type):
        return pa.int32()
    return _arrow_type(spark_type(_SIGNED.get(type, type)))


def has_same_shape(read: pa.DataType, stored: pa.DataType) -> bool:
    """Spark and pyarrow disagree about some old ways to store a list."""
    stored = getattr(stored, "storage_type", stored)
    if _shape(read) != _shape(stored):
        return False
    return all(map(has_same_shape, _children(read), _children(stored)))


def meant(read: pa.DataType, stored: pa.DataType, name: str, is_timed: Callable[[str], bool]) -> pa.DataType:
    """What Spark has `read`, with the meaning that only the `stored` type has: a unit, or that there are no values.

    `is_timed` says whether a column of durations is wanted as such, and not as the integers that Spark gives.
    """
    if pa.types.is_nested(read):
        names = [f"{name}.{field.name}" for field in read] if pa.types.is_struct(read) else [name, name]
        triples = zip(_children(read), _children(stored), names, strict=False)
        return _with_children(read, [meant(*each, is_timed) for each in triples])
    if _is_nanoseconds(stored) and read == pa.int64():
        return pa.timestamp("ns", "UTC")
    return stored if pa.types.is_null(stored) or (pa.types.is_duration(stored) and is_timed(name)) else read


def in_table(type: pa.DataType) -> pa.DataType:
    """In Spark's microseconds. A column that has no values in any file is text."""
    if pa.types.is_nested(type):
        return _with_children(type, list(map(in_table, _children(type))))
    if pa.types.is_timestamp(type):
        return pa.timestamp("us", type.tz)
    if pa.types.is_duration(type):
        return pa.duration("us")
    return pa.string() if pa.types.is_null(type) else plain_type(type)


def common_type(one: pa.DataType, other: pa.DataType, is_id: bool, allows_change: bool) -> pa.DataType | None:
    """One that keeps the meaning of both. A model reads numbers, flags and dates from text, and refuses other text."""
    for narrow, wide in ((one, other), (other, one)):
        if is_id and narrow == pa.int64() and pa.types.is_floating(wide):  # which would round it
            return pa.string()
        if pa.types.is_timestamp(narrow) and pa.types.is_timestamp(wide) and narrow != wide:
            return _INSTANT
        is_written = is_numeric(narrow) or narrow in (pa.bool_(), pa.date32())
        if allows_change and wide == pa.string() and is_written:
            return wide
        if allows_change and narrow == pa.bool_() and pa.types.is_integer(wide):
            return wide
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("column", each)]) for each in (one, other)]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return None


def _is_nanoseconds(type: pa.DataType) -> bool:
    """Spark reads these as integers, under the setting in `spark/session.py`."""
    return pa.types.is_timestamp(type) and type.unit == "ns"


def _shape(type: pa.DataType) -> object:
    return [field.name for field in type] if pa.types.is_struct(type) else len(_children(type))


def _children(type: pa.DataType) -> list[pa.DataType]:
    type = getattr(type, "storage_type", type)
    if pa.types.is_map(type):
        return [type.key_type, type.item_type]
    if pa.types.is_struct(type):
        return [field.type for field in type]
    return [type.value_type] if is_list(type) else []


def _with_children(type: pa.DataType, children: list[pa.DataType]) -> pa.DataType:
    if children == _children(type) and not pa.types.is_large_list(type):
        return type
    if pa.types.is_struct(type):
        return pa.struct(zip((field.name for field in type), children, strict=True))
    return pa.map_(*children) if pa.types.is_map(type) else pa.list_(pa.field("element", children[0]))
