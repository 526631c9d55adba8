"""The executors' side of a stream: bad records are told from good ones, and those already learned are left out."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.learning.labelled import Targets
from gbdtlr_spark.readers.table import Batches
from gbdtlr_spark.readers.text.records_apart import as_written
from gbdtlr_spark.values.converter import Converter, read_days

_MOST_FAILURES = 20_000  # in one batch. Past them, a slice that fails is set aside whole
_MOST_LISTED = 100_000


@dataclass
class Sifted:
    """What did not pass."""

    seen: int = 0
    bad: int = 0
    lines: list[str] = field(default_factory=list)  # JSON: the first bad records, each with its reason

    def merge(self, other: "Sifted") -> "Sifted":
        return Sifted(self.seen + other.seen, self.bad + other.bad, (self.lines + other.lines)[:_MOST_LISTED])

    def set_aside(self, records: pa.RecordBatch, reason: str) -> None:
        self.bad += len(records)
        for record in as_written(records):
            self.lines.append(json.dumps({"reason": reason, "record": record}, default=str))


@dataclass(frozen=True)
class Sieve:
    decode: Callable[[pa.RecordBatch], Batches]
    converter: Converter
    targets: Targets
    learned_until: float | None
    day: str | None  # a column that shows which rows have been learned, if no time does
    learned_day: float

    def __call__(self, batches: Batches) -> Iterator[tuple[Sifted, list[pa.RecordBatch]]]:
        """A slice that fails is halved until its bad records stand alone, so that each rule of reading applies."""
        for batch in batches:
            sifted, good, waiting, failures = Sifted(), [], [batch], 0
            while waiting:
                records = waiting.pop()
                try:
                    parts = [(part, self._is_new(part)) for part in self.decode(records)]
                except UserError as problem:
                    failures += 1
                    if len(records) == 1:
                        sifted.set_aside(records, str(problem))
                    elif failures > _MOST_FAILURES:
                        sifted.set_aside(records, f"Too many records near this one are bad. For example: {problem}")
                    else:
                        waiting += [records.slice(len(records) // 2), records.slice(0, len(records) // 2)]
                    continue
                sifted.seen += sum(int((~is_new).sum()) for _, is_new in parts)
                good += [part.filter(is_new) for part, is_new in parts]
            yield sifted, good

    def _is_new(self, batch: pa.RecordBatch) -> np.ndarray:
        """Raises `UserError` unless every row can be learned."""
        self.converter.converted(batch)
        times = self.targets.checked_times(batch)
        is_new = np.ones(len(batch), bool)
        if self.day:
            is_new = ~(read_days(batch[self.day], self.day, self.converter.notation) <= self.learned_day)
        if self.learned_until is not None:
            is_new = np.where(np.isnan(times), is_new, times > self.learned_until)
        return is_new
