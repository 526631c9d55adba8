"""From lines to fields, on the executors.

Arrow splits the fields, but the quotes are checked here first: both its reader and Spark's let an unclosed quote
swallow the rows after it without a word, and neither reads a quoted field with spaces around it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from gbdtlr_spark.errors import UserError
from gbdtlr_spark.readers.text.dialect import Dialect
from gbdtlr_spark.readers.text.lines import Lines, joined, numbered_lines
from gbdtlr_spark.readers.text.survey import TextBatch
from gbdtlr_spark.values.text import matches

MAX_OPEN_QUOTE_BYTES = 16 * 2**20

_QUOTING_CURE = (
    'A quote inside a quoted field is written "". Set input.quoting to "backslash" if this file writes \\", '
    'or to "none" if its quotes are ordinary text.'
)


class RowsSpanLines(UserError):
    """A quote stays open at the end of a line, so the files must be read without splitting them."""


@dataclass(frozen=True)
class Grammar:
    """RE2 patterns for the records of one delimiter."""

    complete: str
    unfinished: str
    padded_quote: str
    padded_field: str
    empty: str

    @classmethod
    def of(cls, delimiter: str) -> "Grammar":
        sign = f"\\x{ord(delimiter):02x}"
        pad = "\\t" if delimiter == " " else " "
        opened = '"(?:[^"]|"")*'
        field = f'{pad}*(?:{opened}"{pad}*|[^{sign}{pad}"][^{sign}]*|)'
        return cls(
            complete=f"^(?:{field}{sign})*{field}$",
            unfinished=f"^(?:{field}{sign})*{pad}*{opened}$",
            padded_quote=f'(?:^|{sign}){pad}+"',
            padded_field=f'{pad}*({opened}"){pad}*|([^{sign}]+)',
            empty=f'^(?:[\\s{sign}]|"")*$',
        )


@dataclass(frozen=True)
class DelimitedParser:
    """Parses one task's batches of `line_frame`. `dialects` is by path, and lacks the files without rows."""

    dialects: Mapping[str, Dialect]
    encoding: str = "utf-8"
    quoting: str = "double"
    whole_files: bool = False
    keeps_empty_rows: bool = False

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[TextBatch]:
        for path, parts in groupby(numbered_lines(batches, self.encoding), lambda lines: lines.path):
            if dialect := self.dialects.get(path):
                grammar = Grammar.of(dialect.delimiter)
                body = (part.where((part.numbers == 0) | (part.numbers > len(dialect.top))) for part in parts)
                for records in body if self.quoting == "none" else self._records(body, grammar):
                    rows = records.where(self._is_row(records.text, dialect, grammar))
                    if len(rows):
                        yield TextBatch(path, self._fields(rows, dialect), rows.numbers, rows.offset)

    def _records(self, parts: Iterable[Lines], grammar: Grammar) -> Iterator[Lines]:
        waiting: Lines | None = None
        for lines in parts:
            if self.quoting == "backslash":
                doubled = pc.replace_substring_regex(lines.text, r'\\(\\)|\\(")', r"\1\2\2")
                lines = replace(lines, text=pc.if_else(matches(lines.text, '"'), doubled, lines.text))
            if waiting:
                text = pa.concat_arrays([waiting.text, lines.text])
                lines = replace(lines, text=text, numbers=np.concatenate([waiting.numbers, lines.numbers]))
            if not matches(lines.text, '"').any():
                yield lines
                continue
            if not (complete := matches(lines.text, grammar.complete)).all():
                if not self.whole_files and matches(lines.text, grammar.unfinished).any():
                    raise RowsSpanLines
                lines, waiting = _join_spanning(lines, grammar)
                complete = matches(lines.text, grammar.complete)
            if not complete.all():
                problem = f"has an unclosed or misplaced quote. {_QUOTING_CURE}"
                raise lines.refusal(int(complete.argmin()), problem)
            if matches(lines.text, grammar.padded_quote).any():
                tight = pc.replace_substring_regex(lines.text, grammar.padded_field, r"\1\2")
                lines = replace(lines, text=tight)
            yield lines
            if waiting and waiting.text.nbytes > MAX_OPEN_QUOTE_BYTES:
                break
        if waiting:
            limit = f"is still open after {MAX_OPEN_QUOTE_BYTES >> 20} MB, which is the limit for one field"
            problem = limit if waiting.text.nbytes > MAX_OPEN_QUOTE_BYTES else "is never closed"
            raise waiting.refusal(0, f"opens a quote that {problem}. {_QUOTING_CURE}")

    def _is_row(self, text: pa.Array, dialect: Dialect, grammar: Grammar) -> np.ndarray:
        skipped = matches(text, grammar.empty)
        if self.keeps_empty_rows and skipped.any():
            fits = pc.count_substring(text, dialect.delimiter).to_numpy() == len(dialect.names) - 1
            skipped = skipped & ~(fits & (pc.binary_length(text).to_numpy() > 0))
        if dialect.has_header and len(dialect.names) > 1:  # files that were concatenated repeat it
            header = pc.equal(pc.utf8_ltrim(text, "\ufeff"), dialect.top[-1])
            skipped = skipped | header.to_numpy(zero_copy_only=False)
        return ~skipped

    def _fields(self, rows: Lines, dialect: Dialect) -> dict[str, pa.Array]:
        ragged: list[csv.InvalidRow] = []

        def note(row: csv.InvalidRow) -> str:
            ragged.append(row)
            return "skip"

        content = joined(rows.text)
        table = csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=dialect.names, use_threads=False, block_size=content.size + 1),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=self.quoting != "none" and '"',
                newlines_in_values=True,
                invalid_row_handler=note,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(dialect.names, pa.string()), check_utf8=False),
        )
        if ragged:
            raise rows.refusal(
                ragged[0].number - 1,
                f"has {ragged[0].actual_columns} fields, but the table has {len(dialect.names)} columns. "
                f"Mend or remove it; a value that holds {dialect.delimiter!r} needs quotes. If the file's "
                "dialect was misjudged, set input.delimiter or input.skip_lines.",
            )
        return {name: column.combine_chunks() for name, column in zip(dialect.names, table.columns, strict=True)}


def _join_spanning(lines: Lines, grammar: Grammar) -> tuple[Lines, Lines]:
    """Join the lines that quoted fields span. Returns the records, and an unfinished one's lines."""
    inside = pc.binary_join_element_wise('"', lines.text, "")
    closers = np.flatnonzero(~matches(inside, grammar.unfinished))
    openers = np.flatnonzero(matches(lines.text, grammar.unfinished))
    lasts = np.append(closers, len(lines))[np.searchsorted(closers, openers, side="right")]
    starts_record = np.ones(len(lines), bool)
    done, end = -1, len(lines)
    for first, last in zip(openers.tolist(), lasts.tolist(), strict=True):
        if first > done:  # otherwise this line lies inside the previous record
            starts_record[first + 1 : last + 1] = False
            done, end = last, first if last == len(lines) else end
    starts = np.flatnonzero(starts_record[:end])
    groups = pa.ListArray.from_arrays(np.append(starts, end).astype(np.int32), lines.text)
    records = replace(lines, text=pc.binary_join(groups, "\n"), numbers=lines.numbers[starts])
    return records, replace(lines, text=lines.text[end:], numbers=lines.numbers[end:])
