"""Hashed features: an id, or a cross of two or three fields, lands in one bucket of the feature's own range.

A field is a category (its key), a number (its bin) or a list (each item's key): `Encoder.fields` has their order.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gbdtlr_spark.compiled import compiled
from gbdtlr_spark.values.pickling import WithoutCaches

NO_FIELD = -1
MOST_FIELDS = 3

FIELD_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9], np.uint64)
MIXER = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


def mixed(keys: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """32 well-mixed bits for each feature and row, as uint64. `keys` has a line for each field."""
    return HashedFeatures(fields, np.zeros(len(fields), np.int64), np.full(len(fields), 2**32)).of(keys, np.uint64)


@compiled
def _buckets(keys: np.ndarray, fields: np.ndarray, starts: np.ndarray, sizes: np.ndarray, buckets: np.ndarray) -> None:
    """Fill `buckets`. Stored models depend on every bit of this."""
    if fields.size and fields.max() >= len(keys):
        raise IndexError("A hashed feature names a field that the rows lack.")
    for feature in range(len(fields)):
        first, second, third = fields[feature, 0], fields[feature, 1], fields[feature, 2]
        start, size = starts[feature], sizes[feature]
        for row in range(keys.shape[1]):
            bits = keys[first, row] * FIELD_FACTORS[0]
            if second != NO_FIELD:
                bits += keys[second, row] * FIELD_FACTORS[1]
            if third != NO_FIELD:
                bits += keys[third, row] * FIELD_FACTORS[2]
            bits = (bits ^ (bits >> _HALF)) * MIXER >> _HALF
            buckets[feature, row] = start + (bits * size >> _HALF)


@dataclass(frozen=True)
class HashedFeatures(WithoutCaches):
    fields: np.ndarray  # (features, MOST_FIELDS): the fields of each, padded with NO_FIELD
    starts: np.ndarray  # (features,) rising
    sizes: np.ndarray  # (features,)

    def __len__(self) -> int:
        return len(self.fields)

    @property
    def total(self) -> int:
        return int((self.starts + self.sizes).max(initial=0))

    @property
    def is_cross(self) -> np.ndarray:
        return self.fields[:, 1] != NO_FIELD

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.fields.astype(np.int32, "C"), self.starts.astype(np.uint64), self.sizes.astype(np.uint64)

    def of(self, keys: np.ndarray, dtype: type = np.int32) -> np.ndarray:
        """The bucket of each feature and row."""
        buckets: np.ndarray = np.empty((len(self.fields), keys.shape[1]), dtype)
        _buckets(np.ascontiguousarray(keys, np.uint64), *self._arrays, buckets)
        return buckets

    def of_one(self, feature: int, *keys: np.ndarray) -> np.ndarray:
        """One feature's buckets, from the keys of its own fields."""
        fields = np.array([[*range(len(keys)), *[NO_FIELD] * (MOST_FIELDS - len(keys))]])
        return HashedFeatures(fields, self.starts[[feature]], self.sizes[[feature]]).of(np.array(keys, np.uint64))[0]

    def feature_of(self, buckets: np.ndarray) -> np.ndarray:
        return self.starts.searchsorted(buckets, side="right") - 1

    def select(self, features: np.ndarray) -> "HashedFeatures":
        return HashedFeatures(self.fields[features], self.starts[features], self.sizes[features])
