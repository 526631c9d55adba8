"""Plain rows, and a reader of the conditions that are written about them."""

import operator
import re

import numpy as np

from gbdtlr_spark.values.columns import Column

COLUMNS = (Column("hour", "number"), Column("price", "number"), Column("colour", "category"))


def meets(row, text):
    """Reads the wording back, for plain numbers and categories."""
    if len(parts := re.split(r" and (?![^(]*or missing\))", text)) > 1:
        return all(meets(row, each) for each in parts)
    if found := re.fullmatch(r"\((.*?(hour|price).*) or missing\)", text):
        return row[found[2]] is None or meets(row, found[1])
    if found := re.fullmatch(r"(\S+) < (\w+) <= (\S+)", text):
        return meets(row, f"{found[2]} > {found[1]} and {found[2]} <= {found[3]}")
    if text in ("always", "never"):
        return text == "always"
    name, test, rest = re.fullmatch(r"(\w+) (is|in|not in|=|!=|<=|>) (.*)", text).groups()
    if test == "is":
        return (row[name] is None) == (rest == "missing")
    if name == "colour":
        return ((row[name] or "(missing)") in rest.strip("{}").split(", ")) == (test in ("in", "="))
    compare = {"=": operator.eq, "<=": operator.le, ">": operator.gt}[test]
    return row[name] is not None and compare(row[name], float(rest))


def plain_rows(count):
    random = np.random.default_rng(0)
    numbers, colours = [None, -3, -2.5, 0, 0.05, 0.1, 1, 2, 17, 18], [None, "red", "Zürich", "7", "true", "unseen"]
    return [
        {"hour": random.choice(numbers), "price": random.choice(numbers), "colour": random.choice(colours)}
        for _ in range(count)
    ]
