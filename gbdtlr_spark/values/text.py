"""Operations on Arrow arrays of text that the converter and the readers share."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.compiled import compiled

_TEXTS = frozenset(getattr(pa, name, pa.string)() for name in ("string", "large_string", "string_view"))


def truths(flags: pa.Array) -> np.ndarray:
    """False for a null."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def is_text(type: pa.DataType) -> bool:
    return type in _TEXTS


def is_numeric(type: pa.DataType) -> bool:
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """False for a null."""
    return truths(pc.match_substring_regex(text, pattern))


def rewritten(text: pa.Array, where: np.ndarray, rewrite: Callable[[pa.Array], pa.Array]) -> pa.Array:
    if not where.any():
        return text
    return pc.replace_with_mask(text, pa.array(where), rewrite(pc.filter(text, where)).cast(text.type))


def encodable(text: str) -> str:
    """Half of a surrogate pair, which a text cut in the middle of an emoji ends with, becomes `?`."""
    return text.encode(errors="replace").decode()


def well_formed(text: pa.Array) -> pa.Array:
    """Spark passes on bytes that are not UTF-8. They become U+FFFD, as when Spark prints them."""
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        contents = text.cast(pa.large_binary()).to_pylist()
        return pa.array([None if each is None else each.decode(errors="replace") for each in contents], text.type)
    return text


def bytes_and_bounds(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Text i is `content[bounds[i] : bounds[i + 1]]`."""
    large = text.cast(pa.large_string())
    _, offsets, data = large.buffers()
    content = np.frombuffer(memoryview(data or b"").toreadonly(), np.uint8)
    return content, np.frombuffer(offsets, np.int64, len(text) + 1, 8 * large.offset).copy()


def dictionary_encoded(array: pa.Array) -> pa.DictionaryArray:
    """The distinct values and each row's place among them. Values that no row has are left out."""
    if not pa.types.is_dictionary(array.type):
        return array.dictionary_encode()
    indices = array.indices.cast(pa.int32())
    used = _used((indices.drop_null() if indices.null_count else indices).to_numpy(), len(array.dictionary))
    if used.all():
        return array
    places = pa.array(np.cumsum(used, dtype=np.int32) - 1).take(array.indices)
    return pa.DictionaryArray.from_arrays(places, pc.filter(array.dictionary, used), safe=False)


@compiled
def _used(places: np.ndarray, count: int) -> np.ndarray:
    used = np.zeros(count, np.bool_)
    for place in places:
        if 0 <= place < count:  # a damaged file may point anywhere
            used[place] = True
    return used
