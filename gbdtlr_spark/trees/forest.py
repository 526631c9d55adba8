"""A forest as flat arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from gbdtlr_spark.trees.traversal import CODES, CODES_PER_WORD, FEATURE, FIRST_LEAF, FIRST_WORD, RIGHT, find_leaves
from gbdtlr_spark.values.pickling import WithoutCaches

LEAF = -1


@dataclass(frozen=True)
class Node:
    """One node, for building a forest. A split has a threshold, or says for each code which way it goes."""

    feature: int = LEAF
    threshold: float = np.nan
    goes_left: Sequence[bool] = ()  # by code; the last entry is for all other values
    value: float = 0.0


@dataclass(frozen=True)
class Forest(WithoutCaches):
    """Nodes in preorder, tree after tree: a left child follows its parent, and leaves run left to right."""

    feature: np.ndarray  # LEAF for a leaf
    threshold: np.ndarray  # x <= threshold goes left, so NaN goes right
    table_size: np.ndarray  # 0 unless the node splits a category
    tables: np.ndarray  # each category split's `Node.goes_left`, end to end
    values: np.ndarray  # by leaf: what it adds to the log-odds

    @classmethod
    def from_nodes(cls, nodes: Sequence[Node]) -> "Forest":
        return cls(
            np.array([node.feature for node in nodes], np.int32),
            np.array([node.threshold for node in nodes], np.float64),
            np.array([len(node.goes_left) for node in nodes], np.int32),
            np.array([side for node in nodes for side in node.goes_left], bool),
            np.array([node.value for node in nodes if node.feature == LEAF], np.float64),
        )

    @classmethod
    def joined(cls, forests: Iterable["Forest"]) -> "Forest":
        pieces = [cls.from_nodes([]), *forests]
        return cls(**{name: np.concatenate([piece.arrays()[name] for piece in pieces]) for name in pieces[0].arrays()})

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(self.roots)

    @property
    def leaf_count(self) -> int:
        return len(self.values)

    @cached_property
    def _unvisited(self) -> np.ndarray:
        """Before each node, splits minus leaves so far. It first falls by one where a subtree ends."""
        return np.concatenate([[0], np.cumsum(np.where(self.feature == LEAF, -1, 1))])

    @cached_property
    def roots(self) -> np.ndarray:
        lowest = np.minimum.accumulate(self._unvisited[:-1])
        return np.flatnonzero(np.diff(lowest, prepend=1))

    @cached_property
    def right(self) -> np.ndarray:
        """The right child of each split: the next node with its count of unvisited subtrees."""
        order = np.argsort(self._unvisited[:-1], kind="stable")
        right = np.arange(len(order))
        right[order[:-1]] = order[1:]
        return np.where(self.feature == LEAF, np.arange(len(order)), right)

    @cached_property
    def depth(self) -> int:
        """The depth of the deepest leaf."""
        depth, level = 0, self.roots
        while len(level := level[self.feature[level] != LEAF]):
            depth, level = depth + 1, np.concatenate([level + 1, self.right[level]])
        return depth

    @cached_property
    def leaves_before(self) -> np.ndarray:
        """For a leaf's node, this is its number in the whole forest."""
        is_leaf = self.feature == LEAF
        return np.cumsum(is_leaf) - is_leaf

    @cached_property
    def leaf_starts(self) -> np.ndarray:
        """The number of each tree's first leaf."""
        return self.leaves_before[self.roots]

    @cached_property
    def leaf_sizes(self) -> np.ndarray:
        return np.diff(self.leaf_starts, append=self.leaf_count)

    @cached_property
    def table_starts(self) -> np.ndarray:
        return np.cumsum(self.table_size) - self.table_size

    def table(self, node: int) -> np.ndarray:
        return self.tables[self.table_starts[node] :][: self.table_size[node]]

    def select(self, trees: np.ndarray) -> "Forest":
        """The trees for which the mask is true."""
        nodes = np.repeat(trees, np.diff(self.roots, append=len(self.feature)))
        tables = self.tables[np.repeat(nodes, self.table_size)]
        values = self.values[np.repeat(trees, self.leaf_sizes)]
        return Forest(self.feature[nodes], self.threshold[nodes], self.table_size[nodes], tables, values)

    def leaves(self, inputs: np.ndarray) -> np.ndarray:
        """(features, rows) in; (trees, rows) out: each row's leaf, counted from its tree's first."""
        if len(inputs) < self._features_read:
            raise ValueError(f"The trees read {self._features_read} features, but got {len(inputs)}.")
        thresholds = self._byte_thresholds if inputs.dtype == np.uint8 else self.threshold
        inputs = np.ascontiguousarray(inputs, thresholds.dtype)
        leaves = np.zeros((len(self), inputs.shape[1]), self.leaf_type)
        find_leaves(inputs, self.roots, self._nodes, thresholds, self._words, leaves, self.depth)
        return leaves

    @cached_property
    def leaf_type(self) -> np.dtype:
        return np.min_scalar_type(int(self.leaf_sizes.max(initial=1)) - 1)

    @cached_property
    def _features_read(self) -> int:
        return int(self.feature.max(initial=LEAF)) + 1

    @cached_property
    def _byte_thresholds(self) -> np.ndarray:
        """Still floats if one is below every byte, which no byte can stand for."""
        thresholds = np.where((self.feature == LEAF) | (self.table_size > 0), 0.0, self.threshold)
        return np.minimum(thresholds, 255).astype(np.uint8) if (thresholds >= 0).all() else self.threshold

    @cached_property
    def _nodes(self) -> np.ndarray:
        is_split = self.feature != LEAF
        word_counts = -(-self.table_size // CODES_PER_WORD)
        nodes = np.zeros((len(self.feature), CODES + 1), np.uint32)
        nodes[:, FEATURE] = self.feature * is_split
        nodes[:, RIGHT] = self.right * is_split
        nodes[:, FIRST_LEAF] = self.leaves_before - self.leaf_starts.repeat(np.diff(self.roots, append=len(nodes)))
        nodes[:, FIRST_WORD] = np.cumsum(word_counts) - word_counts
        nodes[:, CODES] = self.table_size
        return nodes

    @cached_property
    def _words(self) -> np.ndarray:
        """`tables` as bits, with each split's from the start of a word."""
        padding = np.repeat(np.cumsum(self.table_size), -self.table_size % CODES_PER_WORD)
        return np.packbits(np.insert(~self.tables, padding, False), bitorder="little").view("<u4")
