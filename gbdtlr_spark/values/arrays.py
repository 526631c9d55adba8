"""Arrow has several types for one kind of value. Whatever carried a column, it is brought to one of them here."""

from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.values.text import is_text, rewritten
from gbdtlr_spark.values.vectors import is_list

_AS_TEXT = ("arrow.uuid", "arrow.json")


def one_array(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In one piece, and of its plain type."""
    type = plain_type(array.type)
    if type == pa.string() and array.get_total_buffer_size() >= 2**31:
        type = pa.large_string()
    if isinstance(array, pa.Array):
        return conformed(array, type)
    chunks = [conformed(chunk, type) for chunk in array.chunks]
    return chunks[0] if len(chunks) == 1 else pa.chunked_array(chunks, type).combine_chunks()


def plain_type(type: pa.DataType) -> pa.DataType:
    """A type that Arrow's functions all take. A UUID and a time of day are text, as in a CSV."""
    if isinstance(type, pa.BaseExtensionType):
        return pa.string() if type.extension_name in _AS_TEXT else plain_type(type.storage_type)
    if pa.types.is_dictionary(type):
        return pa.dictionary(pa.int32(), plain_type(type.value_type))
    if pa.types.is_run_end_encoded(type):
        return plain_type(type.value_type)
    if pa.types.is_struct(type):
        return pa.struct([field.with_type(plain_type(field.type)) for field in type])
    if pa.types.is_map(type):
        return pa.map_(plain_type(type.key_type), plain_type(type.item_type))
    if is_list(type):
        items = type.value_field.with_type(plain_type(type.value_type))
        return pa.large_list(items) if pa.types.is_large_list(type) else pa.list_(items)
    if pa.types.is_time(type) or (is_text(type) and type != pa.large_string()):
        return pa.string()
    if "binary" in str(type):
        return pa.binary()
    return pa.float32() if pa.types.is_float16(type) else type


def conformed(array: pa.Array, type: pa.DataType) -> pa.Array:
    """The same values in another type. A struct's fields are matched by name, and one that it lacks is null."""
    own = array.type
    if own == type:
        return array
    if isinstance(own, pa.BaseExtensionType):
        return conformed(uuid_texts(array.storage) if own.extension_name == "arrow.uuid" else array.storage, type)
    if pa.types.is_run_end_encoded(own):
        return conformed(pc.run_end_decode(array), type)
    if pa.types.is_dictionary(type):
        coded = array if pa.types.is_dictionary(own) else conformed(array, type.value_type).dictionary_encode()
        values = conformed(coded.dictionary, type.value_type)
        return pa.DictionaryArray.from_arrays(coded.indices.cast(type.index_type), values, safe=False)
    if pa.types.is_dictionary(own):
        return conformed(array.dictionary, type).take(array.indices)
    if pa.types.is_struct(own):
        children = {field.name: array.field(place) for place, field in enumerate(own)}
        arrays = [conformed(children.get(field.name, pa.nulls(len(array))), field.type) for field in type]
        return pa.StructArray.from_arrays(arrays, fields=list(type), mask=array.is_null())
    if array.null_count == len(array):
        return pa.nulls(len(array), type)
    if pa.types.is_nested(own):
        return _conformed_items(array, type)
    return _conformed_values(array, type)


def as_pairs(maps: pa.MapArray) -> pa.ListArray:
    """Arrow's functions for lists do not take maps."""
    return maps.cast(pa.list_(pa.struct([("key", maps.type.key_type), ("value", maps.type.item_type)])))


def _conformed_items(array: pa.Array, type: pa.DataType) -> pa.Array:
    lists = as_pairs(array) if pa.types.is_map(array.type) else array
    ends = np.cumsum(lists.value_lengths().fill_null(0).to_numpy())
    bounds = pa.array(np.append(0, ends), mask=np.append(lists.is_null().to_numpy(False), False))
    if pa.types.is_map(type):
        keys, values = lists.flatten().flatten()
        return pa.MapArray.from_arrays(
            bounds.cast(pa.int32()), conformed(keys, type.key_type), conformed(values, type.item_type)
        )
    items = conformed(lists.flatten(), type.value_type)
    if pa.types.is_large_list(type):
        return pa.LargeListArray.from_arrays(bounds, items, type)
    return pa.ListArray.from_arrays(bounds.cast(pa.int32()), items, type)


def _conformed_values(array: pa.Array, type: pa.DataType) -> pa.Array:
    own = array.type
    if pa.types.is_float16(own):  # pyarrow 15 has no cast for it
        return conformed(pa.array(array.to_numpy(False).astype(np.float32), mask=array.is_null().to_numpy(False)), type)
    if is_text(type) and pa.types.is_time(own):
        return pc.replace_substring_regex(array.cast(type), r"\.0+$|(\.\d*?)0+$", r"\1")
    if is_text(type) and pa.types.is_floating(own):
        return _number_texts(array.to_numpy(False)).cast(type)
    if pa.types.is_floating(type) and pa.types.is_decimal(own):  # Arrow's own cast can be off by one in the last place
        return array.cast(pa.string()).cast(type)
    return array.cast(type, safe=False)


def _number_texts(numbers: np.ndarray) -> pa.Array:
    """Whole numbers are digits, unless the float may have rounded them: those keep an exponent, which shows it."""
    shortest = pa.array(numbers, from_pandas=True).cast(pa.string())
    is_exact = np.abs(numbers) < 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    is_whole = is_exact & (numbers == np.rint(numbers))
    is_rounded = ~is_exact & np.isfinite(numbers)
    text = rewritten(shortest, is_whole, lambda _: pa.array(numbers[is_whole].astype(np.int64)))
    return rewritten(text, is_rounded, lambda _: pa.array(np.char.mod("%.16e", numbers[is_rounded])))


def uuid_texts(array: pa.Array) -> pa.Array:
    coded = array.dictionary_encode()
    texts = [str(UUID(bytes=each)) for each in coded.dictionary.to_pylist()]
    return pa.array(texts, pa.string()).take(coded.indices)
