"""The input columns that a model reads, and how their names are matched."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from gbdtlr_spark.errors import UserError, listing, suggestion
from gbdtlr_spark.values.dates import COMPACT_FORMATS

Kind = Literal["number", "boolean", "timestamp", "vector", "category", "list"]

MAX_COLUMNS = 5_000
MANY_ROWS = 100  # a key that so many rows all lack is taken for a mistake, and not for a missing value
DURATION = "duration"  # in seconds; a time of day is one too

_WANTED = {
    "number": "numbers",
    "boolean": "true or false",
    "timestamp": "times, such as 2024-01-31 17:00",
    "category": "text or numbers",
    "vector": "lists of numbers",
    "list": "lists of text or integers, or maps from those to numbers",
}
_DURATIONS = "durations, such as a timedelta, 1:30:00, or seconds with a decimal point (an integer has no unit)"
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0(\.\d+)*")


@dataclass(frozen=True)
class Column:
    """One input column, with the rules that its values are read by. A vector stands for `size` numbers."""

    name: str
    kind: Kind
    size: int = 1
    normalization: tuple[str, ...] = ()  # for a category or a list: which of `keys.NORMALIZATION` apply before hashing
    time_format: str | None = None  # "day-first", "month-first", one of `dates.COMPACT_FORMATS`, or `DURATION`
    separator: str | None = None  # between the items of a list that comes as text; without one, it has brackets
    numeric_ids: bool = False  # whether training's categories were numbers, which a float may round
    has_zone: bool = False  # whether training's times had one
    first_spellings: bool = False  # for a model of format 1 or 2, whose keys `keys.spelt` must still give

    @property
    def holds_ids(self) -> bool:
        return self.numeric_ids or looks_like_id(self.name)

    def refusal(self, value: object) -> UserError:
        wanted = _WANTED[self.kind]
        if self.time_format:
            wanted = _DURATIONS if self.time_format == DURATION else f"times written as {self.time_format}"
        is_compact = self.time_format in COMPACT_FORMATS
        cure = " If it is a quantity, train with it in data.numeric." if is_compact else ""
        return UserError(
            f"Column {self.name!r} must hold {wanted}, but holds {listing([value])}. Correct it, or make it null.{cure}"
        )


def too_many_features(count: int) -> UserError:
    return UserError(
        f"The input has {count:,} features, and the limit is {MAX_COLUMNS:,}. Leave some out with data.exclude; "
        "for wide sparse vectors, use DistributedLogisticRegression."
    )


@lru_cache(maxsize=4 * MAX_COLUMNS)
def name_key(name: str) -> str:
    """What is left of a name without its letter case and spacing: `User ID` is `user_id`, but `C1_1` is not `C11`."""
    spaced = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).casefold()
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)


@lru_cache(maxsize=4 * MAX_COLUMNS)
def looks_like_id(name: str) -> bool:
    """Whether the name ends as those of ids do: `id`, `user_id`, `adId`."""
    return name_key(name) == "id" or re.search(r"([\s_.][iI][dD]|[a-z]I[dD])$", name.strip()) is not None


def is_row_number(name: str) -> bool:
    """Whether this is what pandas calls an index without a name, which only numbers the rows."""
    return _PANDAS_INDEX.fullmatch(name) is not None


def find_names(wanted: Iterable[str], present: Sequence[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """The present column that each wanted name means, where there is one: by its exact name, else by `name_key`.

    A column whose exact name is wanted, or `reserved`, never stands in for another.
    """
    wanted, exact, by_key = list(wanted), set(present), defaultdict(list)
    claimed = {*wanted, *reserved}
    for name in present:
        if name not in claimed:
            by_key[name_key(name)].append(name)
    found = {}
    for name in wanted:
        matches = [name] if name in exact else by_key[name_key(name)]
        if len(matches) > 1:
            raise UserError(f"Column {name!r} could be any of {listing(matches)}. Rename all but one of them.")
        if matches:
            found[name] = matches[0]
    return found


def no_such_columns(missing: Sequence[str], present: Sequence[str], purpose: str) -> UserError:
    return UserError(
        f"The input has no column {listing(missing)}, which {purpose}. Its columns are "
        f"{listing(present, 20)}. Add the column or correct the name.{suggestion(missing[0], present)}"
    )


def match_names(
    wanted: Iterable[str], present: Sequence[str], purpose: str, reserved: Collection[str] = ()
) -> list[str]:
    """Like `find_names`, but every name must be found, and only once.

    `purpose` completes the sentence "..., which ...", for example "the model was trained on".
    """
    wanted = list(wanted)
    found = find_names(wanted, present, reserved)
    if missing := [name for name in wanted if name not in found]:
        raise no_such_columns(missing, present, purpose)
    if len(set(present)) < len(present) or len(set(found.values())) < len(found):
        for name in found.values():
            if present.count(name) > 1:
                raise UserError(f"More than one column is called {name!r}. Rename all but one.")
            if len(rivals := [each for each, match in found.items() if match == name]) > 1:
                raise UserError(f"Column {name!r} could be any of {listing(rivals)}. Spell its name exactly.")
    return [found[name] for name in wanted]


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
