"""Lists and maps that come as text: in JSON, as Python, numpy and pandas print them, or with a separator.

Each text is read by its own spelling, so that no row depends on the others in its batch.
"""

import ast
import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_spark.errors import UserError, listing
from gbdtlr_spark.values.notation import NUMBER
from gbdtlr_spark.values.text import encodable, matches

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_WORDS = {"null": None, "None": None, "nan": None, "NaN": None, "<NA>": None, "True": "true", "False": "false"}
_BARE = rf"{NUMBER}|null|None|<NA>|[Tt]rue|[Ff]alse"
_ITEM = rf"(?:{_QUOTED}|{_BARE}|(?:np\.\w+|Decimal)\((?:{_QUOTED}|{_BARE})\))"
_ITEMS = rf"\s*(?:{_ITEM}(?:[\s,]+{_ITEM})*[\s,]*)?"  # numpy prints no commas
_ENTRY, _PAIR = rf"{_ITEM}\s*:\s*{_ITEM}\s*", rf"\({_ITEM}, {_ITEM}\)"

LIST_TEXT = rf"(?s)^(?:\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}})$"
_MAP_TEXT = rf"(?s)^(?:\{{\s*{_ENTRY}(?:,\s*{_ENTRY})*\}}|\[{_PAIR}(?:, {_PAIR})*\])$"
_WEIGHT = rf"(?:{_QUOTED})\s*:\s*{NUMBER}\s*"
WEIGHTS_TEXT = rf"(?s)^(?:\{{\s*{_WEIGHT}(?:,\s*{_WEIGHT})*\}}|\[(?:\({_ITEM}, {NUMBER}\)(?:, )?)+\])$"

_JSON_ITEM = r' *(?:"[^"\\\x00-\x1f]*"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?) *'
_PLAIN_JSON = rf"^\[(?:{_JSON_ITEM}(?:,{_JSON_ITEM})*)?\]$"
_next_items = re.compile(rf"(?:np\.\w+\(|Decimal\()?({_QUOTED}|[^\s,:()\[\]{{}}]+)", re.DOTALL).findall
_TEXTS = pa.list_(pa.string())


def lists_of_text(text: pa.Array, name: str, separator: str | None) -> pa.Array:
    """Lists of text; or, if any is a map, lists of pairs of an item and its weight. `text` is trimmed."""
    is_json, is_map = matches(text, _PLAIN_JSON), matches(text, _MAP_TEXT)
    is_list = is_json if is_json.all() else matches(text, LIST_TEXT)
    if separator is not None:  # then `(1995)` is an item
        is_list = is_json | (is_list & matches(text, r"^\[|['\"]"))
    is_split = ~(is_list | is_map)
    others = pc.filter(text, is_split)
    if separator is None and others.null_count < len(others):
        raise _no_list(name, others.drop_null()[0].as_py())
    is_printed = ~(is_json | is_split)
    parts = [
        pa.array(
            json.loads(f"[{','.join(pc.filter(text, is_json).to_pylist())}]", parse_int=str, parse_float=str), _TEXTS
        ),
        pa.array([_items(each, name) for each in pc.filter(text, is_printed).to_pylist()], _TEXTS),
        pc.split_pattern(others, separator or ",").cast(_TEXTS),
    ]
    places = np.concatenate([np.flatnonzero(each) for each in (is_json, is_printed, is_split)])
    lists = pa.concat_arrays(parts).take(np.argsort(places))
    return _weighted(lists, is_map) if is_map.any() else lists


def _items(text: str, name: str) -> list[str | None]:
    """A map's keys and values come in turns."""
    try:
        return [_item(each) for each in _next_items(text)]
    except (ValueError, SyntaxError):  # a bad escape
        raise _no_list(name, text) from None


def _item(text: str) -> Any:
    if text[0] not in "'\"":
        return _WORDS.get(text, text)
    if "\\" not in text:
        return text[1:-1]
    is_python = text[0] == "'" or re.search(r"\\[xU']", text.replace("\\\\", ""))
    return encodable(ast.literal_eval(text) if is_python else json.loads(text, strict=False))


def _weighted(lists: pa.ListArray, is_map: np.ndarray) -> pa.ListArray:
    """A list's items weigh 1."""
    lengths, texts = lists.value_lengths().fill_null(0).to_numpy(), lists.flatten()
    in_map = np.repeat(is_map, lengths)
    items = np.flatnonzero(~in_map | (np.cumsum(in_map) % 2 == 1))
    weights = texts.take(pa.array(items + 1, mask=~in_map[items]))
    pairs = pa.StructArray.from_arrays([texts.take(items), pc.if_else(in_map[items], weights, "1")], ["item", "weight"])
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths >> is_map)).astype(np.int32), pairs)


def _no_list(name: str, value: str) -> UserError:
    if re.search(r"[\s,]\.\.\.[\s,]", value):
        return UserError(f"Column {name!r} holds lists that numpy cut short with '...'. Save the table as Parquet.")
    return UserError(
        f'Column {name!r} must hold flat lists, such as ["a", "b"], but holds {listing([value])}. Correct it, or '
        "train with the character between its items in data.lists."
    )
