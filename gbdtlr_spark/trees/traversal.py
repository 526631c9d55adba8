"""The one way in which a row finds its leaf.

Rows go down a tree together. Each holds the number of the first leaf below its node, so a split only has to raise the
number of the rows that go right. That is one sweep over a column of bytes, which the processor does for dozens of rows
at once: two to four times as fast as following each row's pointers. A subtree that no row reaches is skipped, so a
single row visits only its own path.
"""

import numpy as np

from gbdtlr_spark.compiled import compiled

CODES_PER_WORD = 32
_TILE_ROWS = 4096  # their inputs stay in the processor's cache from tree to tree

# The columns of `nodes`. They are unsigned, since the test for a negative index keeps a loop from being vectorized.
FEATURE = 0
RIGHT = 1  # the right child, or 0 for a leaf
FIRST_LEAF = 2  # below this node, counted from the tree's first
FIRST_WORD = 3  # of a category split's bits, one for each code, set for those that go right
CODES = 4  # how many bits those are, or 0 for a threshold. The last is for all other values.


@compiled
def find_leaves(
    inputs: np.ndarray,
    roots: np.ndarray,
    nodes: np.ndarray,
    thresholds: np.ndarray,
    words: np.ndarray,
    leaves: np.ndarray,
    depth: int,
) -> None:
    """Fill `leaves`, which start at zero. `thresholds` have the inputs' type."""
    waiting = np.empty(depth + 2, np.uint32)  # the nodes that rows have reached, as a stack
    for first in range(0, inputs.shape[1], _TILE_ROWS):
        start = np.uint64(first)
        stop = np.uint64(min(first + _TILE_ROWS, inputs.shape[1]))
        for tree in range(len(roots)):
            waiting[0] = roots[tree]
            count = 1
            while count:
                count -= 1
                number = waiting[count]
                feature, right_child, codes = nodes[number, FEATURE], nodes[number, RIGHT], nodes[number, CODES]
                if right_child == 0:
                    continue
                here = leaves.dtype.type(nodes[number, FIRST_LEAF])
                right = leaves.dtype.type(nodes[right_child, FIRST_LEAF])
                any_left = any_right = False
                if codes == 0:
                    threshold = thresholds[number]
                    for row in range(start, stop):
                        leaf = leaves[tree, row]
                        goes_left = inputs[feature, row] <= threshold
                        moves = (leaf == here) & ~goes_left
                        any_left |= (leaf == here) & goes_left
                        any_right |= moves
                        leaves[tree, row] = right if moves else leaf
                for lowest in range(0, codes, CODES_PER_WORD):
                    word = words[nodes[number, FIRST_WORD] + lowest // CODES_PER_WORD]
                    other = np.uint32(codes - 1)
                    any_left = False
                    for row in range(start, stop):
                        leaf = leaves[tree, row]
                        goes_right = _has_bit(word, np.uint32(_code(inputs[feature, row], other) - lowest))
                        moves = (leaf == here) & goes_right
                        any_left |= (leaf == here) & ~goes_right
                        any_right |= moves
                        leaves[tree, row] = right if moves else leaf
                waiting[count] = right_child
                count += any_right
                waiting[count] = number + 1
                count += any_left


@compiled
def _code(value: float, other: np.uint32) -> np.uint32:
    """Any value but a whole number below `other` counts as `other`."""
    code = np.uint32(value) if (value >= 0) & (value < other) else other
    return code if code == value else other


@compiled
def _has_bit(word: np.uint32, bit: np.uint32) -> np.bool_:
    return (bit < CODES_PER_WORD) & (np.uint32(word >> np.uint32(bit % CODES_PER_WORD)) & np.uint32(1) != 0)
