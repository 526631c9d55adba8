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
    return _mixed(np.ascontiguousarray(keys, np.uint64), fields.astype(np.int32))


@compiled
def _mix(keys: np.ndarray, fields: np.ndarray, bits: np.ndarray) -> None:
    """One feature's `bits`. Stored models depend on every one of them."""
    bits[:] = 0
    for place, field in enumerate(fields):
        if field >= len(keys):
            raise IndexError("A hashed feature names a field that the rows lack.")
        if field != NO_FIELD:
            line = keys[field]
            for row in range(len(bits)):
                bits[row] += line[row] * FIELD_FACTORS[place]
    for row in range(len(bits)):
        bits[row] = (bits[row] ^ (bits[row] >> _HALF)) * MIXER >> _HALF


@compiled
def _mixed(keys: np.ndarray, fields: np.ndarray) -> np.ndarray:
    bits = np.empty((len(fields), keys.shape[1]), np.uint64)
    for feature in range(len(fields)):
        _mix(keys, fields[feature], bits[feature])
    return bits


@compiled
def _buckets(keys: np.ndarray, fields: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    buckets = np.empty((len(fields), keys.shape[1]), np.int32)
    bits = np.empty(keys.shape[1], np.uint64)
    for feature in range(len(fields)):
        _mix(keys, fields[feature], bits)
        start, size = starts[feature], sizes[feature]
        for row in range(len(bits)):
            buckets[feature, row] = start + (bits[row] * size >> _HALF)
    return buckets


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

    def of(self, keys: np.ndarray) -> np.ndarray:
        """The bucket of each feature and row, as int32."""
        return _buckets(np.ascontiguousarray(keys, np.uint64), *self._arrays)

    def of_one(self, feature: int, *keys: np.ndarray) -> np.ndarray:
        """One feature's buckets, from the keys of its own fields."""
        _, starts, sizes = self._arrays
        fields = np.arange(len(keys), dtype=np.int32)[None]
        return _buckets(np.array(keys, np.uint64), fields, starts[[feature]], sizes[[feature]])[0]

    def feature_of(self, buckets: np.ndarray) -> np.ndarray:
        return self.starts.searchsorted(buckets, side="right") - 1

    def select(self, features: np.ndarray) -> "HashedFeatures":
        return HashedFeatures(self.fields[features], self.starts[features], self.sizes[features])
