"""Σ weight · x xᵀ over some rows, for a few thousand columns of which most hold only zeros and ones.

Such a column is a bitset of rows, and two of them are multiplied by counting the bits that they share: ten times as
fast as a product of floats. The 64 rows of a word must share a weight, so weights are rounded, by 4% at most.
"""

import numpy as np
from scipy.sparse import csr_array

from gbdtlr_spark.compiled import bit_count, compiled

_STEPS_PER_DOUBLING = 16  # of the weights
_SMALLEST_SHARE = 1e-12  # of the largest weight. Rows below it are rounded as one group.
_TILE_WORDS = 32  # of all columns, which then fit the processor's cache
_DENSE_ROWS = 4096  # are unpacked at once, where some column has other values


def gram(x: csr_array, columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix for those columns of `x`, and how many rows have each."""
    slots, word_weights = _slots(weights)
    places = np.full(x.shape[1], -1, np.int32)
    places[columns] = np.arange(len(columns))
    bits = np.zeros((len(word_weights), len(columns)), np.uint64)
    counts = np.zeros(len(columns), np.int64)
    is_binary = np.ones(len(columns), bool)
    bounds, indices = x.indptr.astype(np.int64), x.indices.astype(np.int32, copy=False)
    _set_bits(bounds, indices, x.data == 1, places, slots, bits, counts, is_binary)
    matrix = _shared_bits(bits, word_weights)
    others = np.flatnonzero(~is_binary)
    if len(others):
        products = np.zeros((len(others), len(columns)))
        for first in range(0, len(weights), _DENSE_ROWS):
            some = slice(first, first + _DENSE_ROWS)
            dense = x[some][:, columns].toarray()
            products += (dense[:, others].T * word_weights[slots[some] // 64]) @ dense
        matrix[others] = products
        matrix[:, others] = products.T
    return matrix, counts


def _slots(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's bit, counted over all words, and each word's weight: the mean of rows whose weights are close."""
    floor = max(_SMALLEST_SHARE * weights.max(initial=0), np.finfo(float).tiny)
    steps = np.floor(_STEPS_PER_DOUBLING * np.log2(np.maximum(weights, floor)))
    _, groups, sizes = np.unique(steps, return_inverse=True, return_counts=True)
    words = -(-sizes // 64)
    padding = 64 * words - sizes
    slots = np.empty(len(weights), np.int64)
    slots[np.argsort(groups, kind="stable")] = np.arange(len(weights)) + (np.cumsum(padding) - padding).repeat(sizes)
    return slots, (np.bincount(groups, weights) / sizes).repeat(words)


@compiled
def _set_bits(
    bounds: np.ndarray,
    indices: np.ndarray,
    is_one: np.ndarray,
    places: np.ndarray,
    slots: np.ndarray,
    bits: np.ndarray,
    counts: np.ndarray,
    is_binary: np.ndarray,
) -> None:
    for row, slot in enumerate(slots):
        word, bit = bits[slot // 64], np.uint64(1) << np.uint64(slot % 64)
        for entry in range(bounds[row], bounds[row + 1]):
            place = places[indices[entry]]
            if place >= 0:
                is_binary[place] &= is_one[entry] & (word[place] & bit == 0)
                word[place] |= bit
                counts[place] += 1


@compiled
def _shared_bits(bits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    size = bits.shape[1]
    matrix = np.zeros((size, size))
    for first in range(0, len(bits), _TILE_WORDS):
        for one in range(size):
            for word in range(first, min(first + _TILE_WORDS, len(bits))):
                own, weight = bits[word, one], weights[word]
                if own:
                    for other in range(one + 1):
                        matrix[one, other] += weight * bit_count(own & bits[word, other])
    for one in range(size):
        for other in range(one):
            matrix[other, one] = matrix[one, other]
    return matrix
