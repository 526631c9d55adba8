"""Models with random trees and a different weight in every bucket, so that any misread value changes a score."""

import math
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa

from gbdtlr_spark.features.bins import MOST_BINS, SHIFTS, Bins, FineBins, Levels
from gbdtlr_spark.features.encoder import Encoder
from gbdtlr_spark.features.hashing import NO_FIELD, HashedFeatures
from gbdtlr_spark.features.statistics import CODES, NO_DEVIATION, OF_LABEL, UNSEEN, TargetStatistics, keys_of
from gbdtlr_spark.model.labels import Labels
from gbdtlr_spark.model.layout import Layout
from gbdtlr_spark.model.regularization import Regularization
from gbdtlr_spark.model.value import Model, Weights
from gbdtlr_spark.storage.folder import LocalFolder
from gbdtlr_spark.storage.model_folder import model_files, write_model
from gbdtlr_spark.trees.forest import Forest, Node
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.converter import Converter
from gbdtlr_spark.values.keys import NORMALIZATION, text_keys
from gbdtlr_spark.values.notation import Notation
from gbdtlr_spark.values.rows import category_sources, number_sources

EDGES = [-1e300, -2.5, 0.0, 0.1, 1.0, 17.0, 2.0**53]
TIME_EDGES = {"time": [-1.0, 0.0, 1710055799.0, 1730597400.0], "hour": range(23), "weekday": range(6)}
LEVELS = ["7", "red", "Zürich", "true", None]

_NUMBERS = [math.nextafter(edge, way) for edge in EDGES for way in (-math.inf, edge, math.inf)]
_NUMBERS += [math.nan, math.inf, -math.inf, -0.0, 7.0, 1e7, 2.5e-7, 1.2345675, 9.1e12 + 0.5, 9.1e18]
_WHOLES = [0, 1, 7, -7, 17, 18, 2**53, 2**53 + 1, 2**53 + 3, 2**63 - 1, -(2**63)]
_TIMES = [
    datetime.fromtimestamp(edge, timezone.utc) + timedelta(microseconds=shift)
    for edge in TIME_EDGES["time"]
    for shift in (-1, 0, 999_999, 1_000_000, 3_600_000_000)
] + [datetime(2024, 3, 10, 2, 30, tzinfo=timezone.utc)]  # on a wall clock, this never happened in New York
_ZONED = [time.astimezone(timezone(timedelta(minutes=ahead))) for time in _TIMES for ahead in (-300, 345)]
_DATES = [date(1969, 12, 31), date(1970, 1, 1), date(2024, 2, 29), date(2024, 11, 3), date(1900, 1, 1)]
_DECIMALS = [Decimal(text) for text in ("7.000", "0.100", "-2.500", "12345678901234567890.000")]
_WORDS = ["7", "7.0", "-7.0", "7.00", "07", ".0", "a.0", "7.0\n", "", " ", "red", "Red", "Zürich", "東京", "🙂", "NaN"]
_WORDS += [" red", "red ", " 7.0 ", " 7.0\n", "\tred", "r d"]
_SPELT_NUMBERS = [*map(repr, _NUMBERS), " 17 ", "", "+1", ".1", "1.", "1E0", "True", "false", "-Infinity", "NaN"]
_SPELT_TIMES = [time.isoformat() for time in _ZONED] + [str(time.replace(tzinfo=None)) for time in _TIMES]
_SPELT_TIMES += ["2024-3-9", "2024-03-10 2:30", "2024-03-10T07:29:59Z", "2024-11-03 01:30:00 UTC", " 1969-12-31 ", ""]

# Each kind of model column, in each type that it may arrive in.
INPUTS = {
    "double": ("number", pa.float64(), _NUMBERS),
    "float": ("number", pa.float32(), [0.1, 1.0, 17.0, -2.5, math.nan]),
    "long": ("number", pa.int64(), _WHOLES),
    "decimal": ("number", pa.decimal128(25, 3), _DECIMALS),
    "spelt number": ("number", pa.string(), _SPELT_NUMBERS),
    "flag": ("boolean", pa.bool_(), [True, False]),
    "instant": ("timestamp", pa.timestamp("us", "Asia/Kathmandu"), _ZONED),
    "wall clock": ("timestamp", pa.timestamp("us"), [time.replace(tzinfo=None) for time in _TIMES]),
    "day": ("timestamp", pa.date32(), _DATES),
    "spelt time": ("timestamp", pa.string(), _SPELT_TIMES),
    "vector": ("vector", pa.list_(pa.float64()), [[0.0, 1.0], [math.nan, 17.0], [None, -3.0]]),
    "word": ("category", pa.string(), _WORDS),
    "long id": ("category", pa.int64(), _WHOLES),
    "double id": ("category", pa.float64(), [each for each in _NUMBERS if not abs(each) >= 2**53]),
    "whole double id": ("category", pa.float64(), [7.0, -0.0, 1e7, 2.0**53 - 1]),
    "decimal id": ("category", pa.decimal128(25, 3), _DECIMALS),
    "flag id": ("category", pa.bool_(), [True, False]),
    "day id": ("category", pa.date32(), _DATES),
    "instant id": ("category", pa.timestamp("us", "UTC"), _TIMES),
}
INPUTS["normalized word"] = ("category", pa.string(), [*_WORDS, "NA", "ＲＥＤ", "+007.50", "2024-1-31", "1.2345675"])
COLUMNS = tuple(
    Column(name, kind, 2 if kind == "vector" else 1, NORMALIZATION if "normalized" in name else ())
    for name, (kind, _, _) in INPUTS.items()
)


def awkward_table(seed, rows=300):
    random, arrays = np.random.default_rng(seed), {}
    for name, (_, type, values) in INPUTS.items():
        arrays[name] = pa.array([*values, None], type).take(random.permutation(rows) % (len(values) + 1))
    return pa.table(arrays)


FULL_COLUMNS = (*COLUMNS, Column("tags", "list", normalization=NORMALIZATION), Column("interests", "list"))


def full_table(seed, rows=300):
    random = np.random.default_rng(seed)
    lists = [None if size == 5 else random.choice(_WORDS, size).tolist() for size in random.integers(6, size=rows)]
    maps = [(each and {item: random.choice([0.1, 1.0, -2.5, 0.0]) for item in each}) or None for each in lists[::-1]]
    table = awkward_table(seed, rows).append_column("tags", pa.array(lists))
    return table.append_column("interests", pa.array(maps, pa.map_(pa.string(), pa.float64())))


def full_model(seed, classes=2, kept=1.0):
    """It has all that a model can hold: also lists, fine bins, their crosses, and statistics of `full_table(seed)`."""
    return random_model(seed, classes, FULL_COLUMNS, 30, kept, full_table(seed))


def _with_everything(encoder, table, random):
    fine = FineBins((0, 2), (np.union1d(EDGES, np.linspace(-3, 20, 900)),) * 2, (None, 400))
    (tags, interests), number, first_fine = encoder.lists, len(encoder.categories), encoder.lists.stop
    added = [
        [tags, NO_FIELD, NO_FIELD],
        [interests, NO_FIELD, NO_FIELD],
        [tags, 0, number],
        [interests, first_fine, NO_FIELD],
    ]
    added += [[1, first_fine + each, NO_FIELD] for each in range(2 * len(SHIFTS))]
    parts = np.concatenate([encoder.hashed.fields, added], dtype=np.int32)
    hashed = HashedFeatures(parts, np.arange(len(parts)) * 1000, np.full(len(parts), 1000))
    bins = replace(encoder.bins, missing=(np.arange(len(encoder.numbers)) % 3).astype(np.uint8))
    encoder, converter = replace(encoder, bins=bins, hashed=hashed, fine_bins=fine), Converter(encoder.columns)
    fields = np.array([[0, NO_FIELD, NO_FIELD], [1, 2, NO_FIELD], [0, number, first_fine + 1]], np.int32)
    keys = np.unique(keys_of(encoder.field_keys(converter.rows(converter.converted(table))), fields))[::2]
    codes = np.array([[*random.integers(CODES, size=(len(keys), 2)), UNSEEN]], np.uint8)
    numbers = np.array([2, OF_LABEL, OF_LABEL], np.int32)
    return replace(encoder, statistics=TargetStatistics(fields, numbers, keys, codes))


def random_model(seed, classes=2, columns=COLUMNS, trees=8, kept=1.0, table=None):
    """`kept` is the share of weights that are not zero."""
    random = np.random.default_rng(seed)
    edges = tuple(np.array(TIME_EDGES.get(each.part, EDGES), float) for each in number_sources(columns))
    coarse_bins = np.tile((np.arange(MOST_BINS) + 1) // 2, (len(edges), 1)).astype(np.uint8)
    categories = len(category_sources(columns))
    leveled = category_sources(columns)[:3]
    keys = [text_keys(pa.array(LEVELS), each.column.normalization, Notation()) for each in leveled]
    texts = tuple(tuple(LEVELS[place] for place in each.argsort()) for each in keys)
    levels = Levels(np.arange(len(leveled)), tuple(map(np.sort, keys)), texts)
    fields = categories + len(edges)
    crosses = [[*random.choice(fields, size, replace=False), NO_FIELD][:3] for size in (2, 2, 3) if size <= fields]
    parts = np.array([[field, NO_FIELD, NO_FIELD] for field in range(categories)] + crosses, np.int32).reshape(-1, 3)
    buckets = HashedFeatures(parts, np.arange(len(parts)) * 1000, np.full(len(parts), 1000))
    encoder = Encoder(columns, Bins(edges, coarse_bins, np.zeros(len(edges), np.uint8)), levels, buckets)
    encoder = encoder if table is None else _with_everything(encoder, table, random)

    def tree(depth):
        if depth == 0 or random.random() < 0.1:
            return [Node()]
        feature = int(random.integers(len(encoder.tree_inputs)))
        if feature < len(edges):
            split = Node(feature, random.integers(len(edges[feature]) + 1) + 0.5)
        elif feature == len(edges) + len(leveled):  # the first statistic's deviation
            split = Node(feature, float(NO_DEVIATION - random.integers(CODES)))
        elif feature > len(edges) + len(leveled):
            split = Node(feature, float(random.integers(CODES)))
        else:
            split = Node(feature, goes_left=random.permutation(len(LEVELS) + 1) < 3)
        return [split, *tree(depth - 1), *tree(depth - 1)]

    layout = Layout(encoder, Forest.from_nodes([node for _ in range(trees) for node in tree(4)]))
    shape = (layout.width, 1 if classes == 2 else classes)
    coefficients = random.normal(0, 0.2, shape) * (random.random((layout.width, 1)) < kept)
    weights = Weights.nonzero(np.arange(layout.width, dtype=np.int32), coefficients, random.random(shape))
    labels = Labels(("no", "yes") if classes == 2 else tuple("abcdefghijklmnop"[:classes]), "string")
    return Model(layout, labels, weights, Regularization.uniform(1.0, layout), {})


def stored(model, path):
    write_model(LocalFolder(path), model_files(model, {}))
    return path
