"""Hashed features: an id, or a cross of two or three views, lands in one slot of the feature's own range.

A view is a category (its key) or a number (its band). Categories are numbered first, then numbers.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

NO_VIEW = -1
MOST_PARTS = 3

_PART_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
_MIXER = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


def view_keys(keys: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """(views + 1, rows) uint64. The last line is zero, and stands for `NO_VIEW`."""
    return np.concatenate([keys, bands, np.zeros((1, keys.shape[1]), np.uint8)], dtype=np.uint64)


def mixed(views: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """32 well-mixed bits for each feature and row."""
    terms = views.take(parts, axis=0)
    terms *= _PART_FACTORS[:, None]
    key = np.add.reduce(terms, axis=1)
    key ^= key >> _HALF
    key *= _MIXER
    key >>= _HALF
    return key


@dataclass(frozen=True)
class Slots:
    parts: np.ndarray  # (features, MOST_PARTS): the views of each, padded with NO_VIEW
    starts: np.ndarray  # (features,) rising
    sizes: np.ndarray  # (features,)

    def __len__(self) -> int:
        return len(self.parts)

    @property
    def total(self) -> int:
        return int((self.starts + self.sizes).max(initial=0))

    @property
    def is_cross(self) -> np.ndarray:
        return self.parts[:, 1] != NO_VIEW

    @cached_property
    def _ranges(self) -> tuple[np.ndarray, np.ndarray]:
        return self.starts.astype(np.int32)[:, None], self.sizes.astype(np.uint64)[:, None]

    def of(self, views: np.ndarray) -> np.ndarray:
        """The slot of each feature and row, as int32."""
        starts, sizes = self._ranges
        slots = np.empty((len(self), views.shape[1]), np.int32)
        together = max(1, 16_384 // max(1, views.shape[1]))  # features whose work fits the processor's cache
        for first in range(0, len(self), together):
            some = slice(first, first + together)
            slots[some] = mixed(views, self.parts[some]) * sizes[some] >> _HALF
        slots += starts
        return slots

    def feature_of(self, slots: np.ndarray) -> np.ndarray:
        return self.starts.searchsorted(slots, side="right") - 1

    def select(self, features: np.ndarray) -> "Slots":
        return Slots(self.parts[features], self.starts[features], self.sizes[features])
