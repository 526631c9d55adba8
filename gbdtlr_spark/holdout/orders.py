"""The ways to put rows in order. Each gives a number for every row of a batch, which is larger for later rows."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np

from gbdtlr_spark.holdout.batch import Batch
from gbdtlr_spark.values.event_time import TimeReader
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.row_hash import row_hashes, uniform, with_all_digits

Method = Literal["time", "position", "random", "group", "given", "none"]  # of the hold-out, as `run.json` names it

_ORDER_SALT = 1


@dataclass(frozen=True)
class ByTime:
    """A row without a time counts as the oldest."""

    method: ClassVar[Method] = "time"
    reader: TimeReader

    @property
    def column(self) -> str:
        return self.reader.name

    def times(self, batch: Batch) -> np.ndarray:
        if self.column not in batch.values.schema.names:  # in a table of validation rows
            return np.full(len(batch), np.nan)
        return self.reader(batch.values[self.column])

    def __call__(self, batch: Batch) -> np.ndarray:
        return np.nan_to_num(self.times(batch), nan=-np.inf, neginf=-np.inf)


@dataclass(frozen=True)
class ByPosition:
    """How far through its run a row is. The whole input is one run, unless it is sorted by `column`."""

    method: ClassVar[Method] = "position"
    bounds: np.ndarray  # the position at which each run starts, and then the number of rows
    column: str | None = None

    def __call__(self, batch: Batch) -> np.ndarray:
        runs = self.bounds[1:-1].searchsorted(batch.positions, "right")
        return (batch.positions - self.bounds[runs] + 0.5) / np.diff(self.bounds)[runs]


@dataclass(frozen=True)
class AtRandom:
    method: ClassVar[Method] = "random"
    column: ClassVar = None
    seed: int

    def __call__(self, batch: Batch) -> np.ndarray:
        return uniform(batch.keys(self.seed), _ORDER_SALT)


@dataclass(frozen=True)
class ByGroup:
    """Rows that agree in these columns share a place, and the groups come in a random order."""

    method: ClassVar[Method] = "group"
    columns: tuple[str, ...]
    seed: int
    spread: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # groups whose rows are placed singly

    @property
    def column(self) -> str | None:
        return self.columns[0] if len(self.columns) == 1 else None

    def __call__(self, batch: Batch) -> np.ndarray:
        groups = group_keys(batch, self.columns)
        keys = np.where(np.isin(groups, self.spread), batch.keys(self.seed), groups)
        return uniform(keys, _ORDER_SALT + self.seed)


Order = ByTime | ByPosition | AtRandom | ByGroup


def group_keys(batch: Batch, columns: tuple[str, ...]) -> np.ndarray:
    """Equal for rows that agree in those columns."""
    return row_hashes(((name, with_all_digits(batch.values[name])) for name in columns), len(batch), 0, Notation())
