"""How a delimited file is laid out: its delimiter, its title and its header. Read from its head."""

from __future__ import annotations

import codecs
import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.values.columns import MAX_COLUMNS, name_key

if TYPE_CHECKING:
    from gbdtlr_spark.settings.reading import Input

log = logging.getLogger(__name__)

_DELIMITERS = "\t|;,"
_ROWS = 100
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+")
UNNAMED = re.compile(r"_c\d+")


@dataclass(frozen=True)
class Dialect:
    """`top` is the lines above the first row of data; if there is a header, it ends with that."""

    delimiter: str
    names: tuple[str, ...]
    top: tuple[str, ...] = ()
    has_header: bool = False


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    end: int  # how many lines lie above the next row

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def count(self, keys: Collection[str]) -> int:
        return sum(name_key(cell) in keys for cell in self.cells)

    def holds_numbers(self) -> bool:
        """Numbers show a row of data, unless they count up as pandas' default names and years do."""
        numbers = [cell for cell in self.cells if _NUMBER.fullmatch(cell)]
        steps = [a.isdigit() and b.isdigit() and int(b) - int(a) == 1 for a, b in pairwise(numbers)]
        return bool(numbers) and not (steps and all(steps))


def wrong_encoding(place: str, encoding: str) -> UserError:
    return UserError(
        f"{place} is not {encoding} text. Save the file as UTF-8, or set input.encoding: for example "
        '"windows-1252" for a Western spreadsheet, "gbk" for a Chinese one, or "utf-16" for "Unicode text".'
    )


def find_dialect(
    head: bytes, path: str, options: Input, known: Collection[str], optional: str | None = None
) -> Dialect | None:
    """Read the dialect, or None from a file without rows.

    `known` holds the name keys that a header should have, and `optional` names the one column of
    `input.columns` that a file may lack.
    """
    try:
        text = codecs.getincrementaldecoder(options.encoding)().decode(head).removeprefix("\ufeff")
    except UnicodeError as error:
        line = head[: getattr(error, "start", 0)].count(b"\n") + 1
        raise wrong_encoding(f"{path}, line {line},", options.encoding) from None
    if "\0" in text[:4]:
        raise wrong_encoding(path, options.encoding)
    lines = io.StringIO(text, newline=None).readlines()
    delimiter = options.delimiter or _delimiter(lines, options)
    rows = _rows(lines, delimiter, options)
    if not rows:
        if "".join(lines[options.skip_lines or 0 :]).strip(f'{_DELIMITERS}" \n'):
            raise UserError(f"{path} starts with an endless field. Close its quote, or set input.quoting.")
        return None
    width = _usual_width(rows)[0]
    if width > MAX_COLUMNS:
        raise UserError(f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer.")
    header = _header(rows, width, options, known)
    if header is None:
        names = _configured_names(rows[0], width, path, options, optional)
        top = lines[: options.skip_lines or 0]
    else:
        names = tuple(cell or f"_c{place}" for place, cell in enumerate(header.cells))
        if options.columns and not header.count({name_key(name) for name in options.columns}):
            names = _configured_names(header, width, path, options, optional)
        top = lines[: header.end]
        if header is not rows[0]:
            log.info("%s: the header is line %d; the lines above it are a title.", path, header.end)
    if len(names) == 1 and len(known) > 1:
        raise UserError(
            f"{path} seems to have the one column {names[0][:80]!r}. Set input.delimiter to the sign between "
            "its fields."
        )
    check_distinct(names, path)
    return Dialect(delimiter, names, tuple(line.rstrip("\n") for line in top), header is not None)


def check_distinct(names: Sequence[str], path: str) -> None:
    """Spark cannot tell apart names that differ in letter case only."""
    counts = Counter(name.lower() for name in names)
    if repeated := [name for name in names if counts[name.lower()] > 1]:
        raise UserError(f"{path} has columns of the same name: {listing(repeated)}. Rename all but one.")


def aligned(
    names: Sequence[str], path: str, first: Sequence[str], first_path: str, spare: Callable[[str], bool]
) -> tuple[str, ...]:
    """One file's names as the first file spells them. Either may lack a column that is `spare`."""
    exact, by_key = set(first), {name_key(name): name for name in first}
    spelled = tuple(name if name in exact else by_key.get(name_key(name), name) for name in names)
    found, wanted = (sorted(name for name in each if not spare(name)) for each in (spelled, first))
    if found != wanted:
        raise UserError(
            f"{path} has other columns than {first_path}: it lacks [{listing(sorted(exact - set(spelled)))}] "
            f"and adds [{listing(sorted(set(spelled) - exact))}]. Give all files the same columns, "
            "list those in data.exclude, or choose files with a glob."
        )
    return spelled


def _rows(lines: list[str], delimiter: str, options: Input) -> list[_Row]:
    skipped = options.skip_lines or 0
    reader = csv.reader(
        lines[skipped:],
        delimiter=delimiter,
        skipinitialspace=delimiter != " ",
        quoting=csv.QUOTE_NONE if options.quoting == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if options.quoting == "backslash" else None,
    )
    rows = (_Row([cell.strip() for cell in cells], skipped + reader.line_num) for cells in reader)
    found: list[_Row] = []
    with suppress(csv.Error):  # an unclosed quote, which the full pass reports with its line
        found.extend(islice((row for row in rows if row.filled), _ROWS))
    return found


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of fields above one, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return (width, count) if count * 4 > len(rows) else (1, 0)


def _delimiter(lines: list[str], options: Input) -> str:
    """Ask `csv.Sniffer`, among the delimiters that split the largest share of the rows evenly.

    Left to itself it is misled by a title, and takes decimal commas for delimiters.
    """
    rows = {sign: _rows(lines, sign, options) for sign in _DELIMITERS}
    even = {sign: _usual_width(each)[1] / max(len(each), 1) for sign, each in rows.items()}
    best = "".join(sign for sign in _DELIMITERS if even[sign] == max(even.values()))
    if options.decimal == ",":
        best = best.replace(",", "") or ","
    try:
        return csv.Sniffer().sniff("".join(lines[:20])[:4096], best).delimiter
    except csv.Error:
        return best[0]


def _header(rows: list[_Row], width: int, options: Input, known: Collection[str]) -> _Row | None:
    if options.header is False:
        return None
    candidates = rows[:1] if options.skip_lines is not None else rows
    configured = {name_key(name) for name in options.columns}
    for row in candidates:
        full = row.filled * 2 > width
        if configured:
            if row.count(configured) * 2 > min(row.filled, len(configured)) and row.filled > 1:
                return row
        elif full and row.count(known) and (row.count(known) > 1 or not row.holds_numbers()):
            return row
        if full and len(row.cells) == width and row.holds_numbers():
            break
    first = next((row for row in candidates if row.filled * 2 > width), rows[0])
    return first if options.header or not (configured or first.holds_numbers()) else None


def _configured_names(row: _Row, width: int, path: str, options: Input, optional: str | None) -> tuple[str, ...]:
    if not options.columns:
        raise UserError(
            f"{path} seems to have no header: it starts with {listing(row.cells, 5)}. Name its {width} "
            f"columns in input.columns (for example --set input.columns=label,c1..c{max(width - 1, 1)}), or "
            "set input.header=true if these are names."
        )
    required = tuple(name for name in options.columns if name_key(name) != name_key(optional or ""))
    for names in (options.columns, required):
        if len(names) == width:
            return names
    raise UserError(
        f"input.columns has {len(options.columns)} names, but the rows of {path} have {width} fields: "
        f"{listing(row.cells, 5)}. Correct input.columns, or set input.delimiter."
    )
