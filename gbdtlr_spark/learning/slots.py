"""A hash table that gives each column in use a slot, so that a batch costs the same however large the model is."""

import numpy as np

from gbdtlr_spark.compiled import compiled

ABSENT = -1
_COLUMN, _SLOT, _PLACE = range(3)  # what an entry holds. Its place is among the distinct columns of a batch


class SlotIndex:
    """Slots are numbered from 0, in the order in which the columns first came."""

    def __init__(self) -> None:
        self.count = 0
        self._entries = np.full((16, 3), ABSENT, np.int32)

    def found(self, columns: np.ndarray) -> np.ndarray:
        """Each column's slot, or `ABSENT`."""
        return _found(self._entries, _flat(columns)).reshape(columns.shape)

    def placed(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give new columns slots. Returns the distinct columns, their slots, and the place of each column in those."""
        self._make_room(self.count + columns.size)
        distinct, slots, places = _placed(self._entries, _flat(columns), self.count)
        self.count = max(self.count, int(slots.max(initial=ABSENT)) + 1)
        return distinct, slots, places

    def _make_room(self, count: int) -> None:
        if count > 0.7 * len(self._entries):
            used = self._entries[self._entries[:, _SLOT] != ABSENT]
            columns = np.empty(self.count, np.int32)
            columns[used[:, _SLOT]] = used[:, _COLUMN]
            self._entries = np.full((1 << int(1.5 * count).bit_length(), 3), ABSENT, np.int32)
            _placed(self._entries, columns, 0)


def _flat(columns: np.ndarray) -> np.ndarray:
    return np.array(columns, np.int32).ravel()


@compiled
def _entry_of(entries: np.ndarray, column: int) -> np.int64:
    """Where the column is, or else the free entry at which linear probing ends."""
    last = len(entries) - 1
    at = (np.int64(column) * 0x9E3779B1 >> 7) & last
    while entries[at, _COLUMN] != column and entries[at, _COLUMN] != ABSENT:
        at = (at + 1) & last
    return at


@compiled
def _found(entries: np.ndarray, columns: np.ndarray) -> np.ndarray:
    slots = np.empty(len(columns), np.int32)
    for at, column in enumerate(columns):
        slots[at] = entries[_entry_of(entries, column), _SLOT]
    return slots


@compiled
def _placed(entries: np.ndarray, columns: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    distinct, slots, places = np.empty_like(columns), np.empty_like(columns), np.empty_like(columns)
    seen = 0
    for at, column in enumerate(columns):
        entry = _entry_of(entries, column)
        if entries[entry, _COLUMN] == ABSENT:
            entries[entry, _COLUMN] = column
            entries[entry, _SLOT] = count
            count += 1
        place = entries[entry, _PLACE]
        if not (0 <= place < seen and distinct[place] == column):  # else it is left from an earlier batch
            place = entries[entry, _PLACE] = seen
            distinct[seen] = column
            slots[seen] = entries[entry, _SLOT]
            seen += 1
        places[at] = place
    return distinct[:seen], slots[:seen], places
