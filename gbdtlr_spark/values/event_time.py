"""How the column that puts rows in order is read, alike in training and in all later learning."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gbdtlr_spark.values.columns import Column, name_key
from gbdtlr_spark.values.converter import Converter, convert, read_days, read_order
from gbdtlr_spark.values.notation import Notation


@dataclass(frozen=True)
class TimeReader:
    """Gives seconds since 1970 for a date or a time, a plain number as it is, and NaN for a missing value."""

    name: str
    notation: Notation
    feature: Column | None  # if the model reads the column as a timestamp
    is_day: bool  # whether it is `window.column`, which has more ways to spell a day

    @classmethod
    def of(cls, name: str, converter: Converter, is_day: bool = False) -> "TimeReader":
        own = (each for each in converter.columns if each.kind == "timestamp" and name_key(each.name) == name_key(name))
        return cls(name, converter.notation, next(own, None), is_day)

    @property
    def in_seconds(self) -> bool:
        return self.feature is not None or self.is_day

    def renamed(self, name: str) -> "TimeReader":
        """For another column that is written in the same way."""
        return replace(self, name=name, feature=self.feature and replace(self.feature, name=name))

    def __call__(self, array: pa.Array) -> np.ndarray:
        if self.feature:
            return convert(array, self.feature, self.notation).to_numpy(zero_copy_only=False)
        if self.is_day:
            return read_days(array, self.name, self.notation) * 86_400
        return read_order(array, self.name, self.notation)
