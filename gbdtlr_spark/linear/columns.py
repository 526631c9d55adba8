"""A bitset of the columns that occur in the data, out of millions of possible ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbdtlr_spark.compiled import bit_count, compiled


@dataclass(frozen=True)
class ColumnSet:
    """One bit for each column. Counting bits gives a member's rank without a search or a table of them all."""

    words: np.ndarray  # uint64

    @classmethod
    def of(cls, columns: np.ndarray, width: int) -> "ColumnSet":
        return cls(_words(np.ascontiguousarray(columns, np.int32).ravel(), int(width)))

    def __or__(self, other: "ColumnSet") -> "ColumnSet":
        return ColumnSet(self.words | other.words)

    def __len__(self) -> int:
        return int(self._before[-1])

    def __reduce__(self) -> tuple[type, tuple[np.ndarray]]:
        return ColumnSet, (self.words,)

    @cached_property
    def _before(self) -> np.ndarray:
        return _members_before(self.words)

    def members(self) -> np.ndarray:
        return _members(self.words, len(self))

    def ranks(self, columns: np.ndarray) -> np.ndarray:
        """The index of each column among the members, or -1 if it is not one."""
        flat = np.ascontiguousarray(columns, np.int32).ravel()
        return _ranks(self.words, self._before, flat).reshape(columns.shape)

    def gather(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Reorder `values`, given for some `columns`, into one row for each member. The other members get zero."""
        gathered = np.zeros((len(self), values.shape[1]))
        ranks = self.ranks(columns)
        gathered[ranks[ranks >= 0]] = values[ranks >= 0]
        return gathered


@compiled
def _words(columns: np.ndarray, width: int) -> np.ndarray:
    words = np.zeros(-(-width // 64), np.uint64)
    for column in columns:
        if not 0 <= column < width:
            raise IndexError("A column lies outside the set's width.")
        words[column >> 6] |= np.uint64(1) << np.uint64(column & 63)
    return words


@compiled
def _members_before(words: np.ndarray) -> np.ndarray:
    """Before each word, and after the last."""
    before = np.zeros(len(words) + 1, np.int32)
    for place, word in enumerate(words):
        before[place + 1] = before[place] + bit_count(word)
    return before


@compiled
def _members(words: np.ndarray, count: int) -> np.ndarray:
    members = np.empty(count, np.int32)
    rank = 0
    for place, word in enumerate(words):
        while word:
            below = word - np.uint64(1)
            members[rank] = 64 * place + bit_count(below & ~word)
            word &= below
            rank += 1
    return members


@compiled
def _ranks(words: np.ndarray, before: np.ndarray, columns: np.ndarray) -> np.ndarray:
    ranks = np.empty(len(columns), np.int32)
    for at, column in enumerate(columns):
        place = np.uint32(column >> 6)
        if place >= len(words):
            raise IndexError("A column lies outside the set's width.")
        upward = words[place] >> np.uint64(column & 63)
        is_member = np.int64(upward & np.uint64(1))
        ranks[at] = (before[place + 1] - bit_count(upward)) | (is_member - 1)  # a branch would be mispredicted
    return ranks
