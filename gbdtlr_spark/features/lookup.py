"""A lookup of many keys at once, where a binary search would stall on branches and on memory."""

import numpy as np

from gbdtlr_spark.compiled import compiled

_SLOTS_PER_KEY = 4


class KeyIndex:
    """A directory of the keys' leading bits. The keys are rising, evenly spread and below 2^63."""

    def __init__(self, keys: np.ndarray) -> None:
        self.keys = np.append(keys.astype(np.int64), np.iinfo(np.int64).max)
        self.shift = max(0, int(keys.max(initial=0)).bit_length() - (_SLOTS_PER_KEY * len(keys)).bit_length())
        counts = np.bincount(self.keys[:-1] >> self.shift, minlength=1)
        self.firsts = np.append(0, counts).cumsum(dtype=np.uint32)

    def places(self, keys: np.ndarray) -> np.ndarray:
        """Each key's index, or the number of keys for one that is not among them."""
        return _places(self.keys, self.firsts, self.shift, keys.view(np.int64).ravel()).reshape(keys.shape)


@compiled
def _places(keys: np.ndarray, firsts: np.ndarray, shift: int, wanted: np.ndarray) -> np.ndarray:
    places = np.empty(len(wanted), np.int64)
    last_slot = np.uint64(len(firsts) - 1)
    for at, key in enumerate(wanted):  # a loop of its own has no branch, so many reads of memory overlap
        place = firsts[min(np.uint64(key >> shift), last_slot)]
        places[at] = place + (keys[place] < key)
    for at, key in enumerate(wanted):
        place = places[at]
        while keys[place] < key:
            place += 1
        places[at] = place if keys[place] == key else len(keys) - 1
    return places
