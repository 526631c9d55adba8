"""The keys of plain texts, straight from their bytes.

A text is plain if nothing but its letter case and its leading zeros can be normalized: it is printable ASCII, and no
date, marker of a missing value or number with signs. Most ids are. `keys.py` sends all others through its steps.

The hash is XXH64 (https://github.com/Cyan4973/xxHash/blob/dev/doc/xxhash_spec.md). It is written out here, since
the xxhash library needs a Python object and a call for each text.
"""

import numpy as np

from gbdtlr_spark.compiled import compiled

SEED = 42  # that of Spark's xxhash64, which also gives it for null
MISSING_KEY = SEED

_P1, _P2 = np.uint64(0x9E3779B185EBCA87), np.uint64(0xC2B2AE3D27D4EB4F)
_P3, _P4, _P5 = np.uint64(0x165667B19E3779F9), np.uint64(0x85EBCA77C2B2AE63), np.uint64(0x27D4EB2F165667C5)
_SEED, _ZERO = np.uint64(SEED), np.uint64(0)
# Added to a byte, these carry into its top bit from that letter on.
_FROM_A, _PAST_Z, _TOP_BITS = (
    np.uint64(0x0101010101010101 * each) for each in (0x80 - ord("A"), 0x7F - ord("Z"), 0x80)
)
_SPACE, _MINUS, _SLASH, _DIGIT_0 = b" -/0"

# What a byte shows about its text.
_SIGN, _WORD, _CAPITAL, _NO_DIGIT, _FOREIGN = 1, 2, 4, 8, 16
_TRAITS = np.full(256, _FOREIGN, np.uint8)
_TRAITS[0x20:0x7F] = _WORD | _NO_DIGIT
_TRAITS[list(b"0123456789")] = 0
_TRAITS[list(b"+-.,' ")] = _SIGN | _NO_DIGIT
_TRAITS[list(b"eE")] = _NO_DIGIT  # an exponent, perhaps
_TRAITS[ord("A") : ord("Z") + 1] |= _CAPITAL


@compiled
def keys_of_plain(
    content: np.ndarray, bounds: np.ndarray, gap: int, markers: np.ndarray, folds_case: bool, strips_zeros: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each text's key, and the places of the texts that are not plain, whose keys mean nothing.

    Text i lies from `bounds[i]` up to `bounds[i + 1] - gap`. `markers` are the keys of the markers, in lower case.
    """
    keys = np.full(len(bounds) - 1, _SEED)
    others, count = np.empty(len(keys), np.int64), 0
    for place in range(len(keys)):
        start, end = bounds[place], bounds[place + 1] - gap
        if start == end:
            continue
        traits = _traits(content, start, end)
        folded = _xxh64(content, start, end, True)
        if _is_among(folded, markers) or not _is_plain(content, start, end, traits):
            others[count] = place
            count += 1
        elif strips_zeros and not traits & _NO_DIGIT and content[start] == _DIGIT_0:
            while start < end - 1 and content[start] == _DIGIT_0:
                start += 1
            keys[place] = _xxh64(content, start, end, False)
        else:
            keys[place] = _xxh64(content, start, end, False) if traits & _CAPITAL and not folds_case else folded
    return keys, others[:count]


@compiled
def keys_of_bytes(content: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Of texts that have been normalized."""
    keys = np.empty(len(bounds) - 1, np.uint64)
    for place in range(len(keys)):
        keys[place] = _xxh64(content, bounds[place], bounds[place + 1], False)
    return keys


@compiled
def bounds_of_joined(content: np.ndarray) -> np.ndarray:
    """Where each text starts, if a zero byte follows each."""
    bounds, count = np.empty(len(content) + 1, np.int64), 1
    bounds[0] = 0
    for place in range(len(content)):
        bounds[count] = place + 1
        count += content[place] == 0
    return bounds[:count]


@compiled
def _traits(content: np.ndarray, start: int, end: int) -> int:
    traits = 0
    for place in range(start, end):
        traits |= _TRAITS[content[np.uint64(place)]]
    return traits


@compiled
def _is_plain(content: np.ndarray, start: int, end: int, traits: int) -> bool:
    if traits & _FOREIGN or content[start] == _SPACE or content[end - 1] == _SPACE:
        return False
    if not traits & _NO_DIGIT:
        return True
    if traits & _SIGN and not traits & _WORD:
        is_negative = content[start] == _MINUS and end > start + 1 and content[start + 1] != _DIGIT_0
        return is_negative and _traits(content, start + 1, end) == 0
    has_dash = end > start + 5 and (content[start + 4] == _MINUS or content[start + 4] == _SLASH)
    return not (has_dash and _traits(content, start, start + 4) == 0)


@compiled
def _is_among(key: np.uint64, keys: np.ndarray) -> bool:
    found = False
    for place in range(len(keys)):
        found |= keys[place] == key
    return found


@compiled
def _word(content: np.ndarray, start: int, size: int, folds_case: bool) -> np.uint64:
    """That many bytes as a little-endian number. Case is folded in all of them at once, which is right for ASCII."""
    word = _ZERO
    for place in range(size):
        word |= np.uint64(content[np.uint64(start) + np.uint64(place)]) << np.uint64(8 * place)
    capitals = ((word + _FROM_A) ^ (word + _PAST_Z)) & _TOP_BITS
    return word | (capitals >> np.uint64(2)) if folds_case else word


@compiled
def _rotated(word: np.uint64, bits: int) -> np.uint64:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))


@compiled
def _round(total: np.uint64, word: np.uint64) -> np.uint64:
    return _rotated(total + word * _P2, 31) * _P1


@compiled
def _xxh64(content: np.ndarray, start: int, end: int, folds_case: bool) -> np.uint64:
    at, total = start, _SEED + _P5
    if end - start >= 32:
        a, b, c, d = _SEED + _P1 + _P2, _SEED + _P2, _SEED, _SEED - _P1
        while at + 32 <= end:
            a = _round(a, _word(content, at, 8, folds_case))
            b = _round(b, _word(content, at + 8, 8, folds_case))
            c = _round(c, _word(content, at + 16, 8, folds_case))
            d = _round(d, _word(content, at + 24, 8, folds_case))
            at += 32
        total = _rotated(a, 1) + _rotated(b, 7) + _rotated(c, 12) + _rotated(d, 18)
        for lane in (a, b, c, d):
            total = (total ^ _round(_ZERO, lane)) * _P1 + _P4
    total += np.uint64(end - start)
    while at + 8 <= end:
        total = _rotated(total ^ _round(_ZERO, _word(content, at, 8, folds_case)), 27) * _P1 + _P4
        at += 8
    if at + 4 <= end:
        total = _rotated(total ^ (_word(content, at, 4, folds_case) * _P1), 23) * _P2 + _P3
        at += 4
    while at < end:
        total = _rotated(total ^ (_word(content, at, 1, folds_case) * _P5), 11) * _P1
        at += 1
    total = (total ^ (total >> np.uint64(33))) * _P2
    total = (total ^ (total >> np.uint64(29))) * _P3
    return total ^ (total >> np.uint64(32))
