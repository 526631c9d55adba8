"""What `Predictor` computes, as an ONNX graph. Here rows run down, and features across."""

from collections.abc import Sequence

import numpy as np
from onnx import ModelProto, helper

from gbdtlr_spark.export.onnx_builder import FLOAT, INT, Builder, Tensor
from gbdtlr_spark.export.onnx_inputs import Signature
from gbdtlr_spark.features.bins import MOST_BINS, SHIFTS
from gbdtlr_spark.features.hashing import FIELD_FACTORS, MIXER
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.trees.forest import LEAF
from gbdtlr_spark.values.columns import Column
from gbdtlr_spark.values.keys import MISSING_KEY


def graph_of(model: Model) -> ModelProto:
    return _Graph(model).build()


class _Graph:
    def __init__(self, model: Model) -> None:
        self.model, self.predictor, self.signature = model, Predictor(model), Signature(model.converter)
        self.encoder, self.inputs = self.predictor.encoder, self.signature.inputs()
        self.op = op = Builder([self.signature.output, *(each["name"] for each in self.inputs)])
        rows = op("Shape", self.inputs[0]["name"], end=1)
        self.zeros = op("Expand", 0, op("Concat", rows, [1], axis=0))  # one column
        self.lists: dict[int, tuple[Tensor, Tensor]] = {}  # by field: the keys and values of the items

    def build(self) -> ModelProto:
        op, predictor = self.op, self.predictor
        numbers, keys = self._rows()
        bins, number_fields = self._bins(op.beside(numbers)) if numbers else ([], [])
        fields = op.beside([*keys, *number_fields, self.zeros])
        small = [*bins, *self._leaves([*bins, *self._levels(fields), *self._statistics(fields)])]
        columns = op("Add", op.beside([self.zeros, *small]), np.r_[0, predictor.bin_starts, predictor.leaf_starts])
        margins = op.sum(op.beside([op("Gather", predictor.dense.T, columns), *self._hashed(fields)]))
        if self.model.outputs == 1:
            margins = op.beside([op("Cast", self.zeros, to=FLOAT), margins])
        inputs = [
            helper.make_tensor_value_info(each["name"], INT if each["type"] == "int64" else FLOAT, each["shape"])
            for each in self.inputs
        ]
        probabilities = op("Softmax", margins, axis=1), ["rows", len(self.model.labels)]
        return op.model(inputs, {self.signature.output: probabilities})

    def _rows(self) -> tuple[list[Tensor], list[Tensor]]:
        """The numbers and the keys. A column that the model does not need is missing in every row."""
        op, numbers, keys = self.op, [], []
        for column in self.model.columns:
            is_needed = column.name not in self.model.converter.unused
            if column.kind == "category":
                keys.append(op("Unsqueeze", column.name, [1]) if is_needed else op("Add", self.zeros, MISSING_KEY))
            elif column.kind == "list":
                numbers += self._list(column, is_needed)
            else:
                if not is_needed:
                    values = op("Add", op("Cast", self.zeros, to=FLOAT), np.full(column.size, np.nan))
                else:
                    values = column.name if column.kind == "vector" else op("Unsqueeze", column.name, [1])
                numbers += self._time_parts(values) if column.kind == "timestamp" else [values]
        return numbers, keys

    def _time_parts(self, seconds: Tensor) -> list[Tensor]:
        op = self.op

        def cycle(unit: float, first: float, length: float) -> Tensor:
            units = op("Add", op("Floor", op("Div", seconds, unit)), first)
            return op("Sub", units, op("Mul", op("Floor", op("Div", units, length)), length))

        return [op("Floor", seconds), cycle(3600.0, 0.0, 24.0), cycle(86_400.0, 3.0, 7.0)]

    def _list(self, column: Column, is_needed: bool) -> list[Tensor]:
        """Its length and total. An item with the weight 0 or NaN is padding."""
        op, keys, weights = self.op, column.name, self.signature.weights_name(column)
        if not is_needed:
            keys, weights = self.zeros, op("Cast", self.zeros, to=FLOAT)
        is_item = op("Greater", op("Abs", weights), 1e-100)
        weights = op("Where", is_item, weights, 0.0)
        norm = op("Max", op("Sqrt", op.sum(op("Mul", weights, weights), keep=True)), 1e-300)
        self.lists[self.encoder.lists[len(self.lists)]] = keys, op("Div", weights, norm)
        totals = op("CumSum", op.beside([op("Cast", self.zeros, to=FLOAT), weights]), 1)  # in order, as `Scorer` adds
        return [op.sum(op("Cast", is_item, to=FLOAT), keep=True), op.columns(totals, [-1])]

    def _bins(self, numbers: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The bins; and the fields that follow the categories: coarse bins, a zero for each list, and fine bins."""
        op, bins, fine = self.op, self.encoder.bins, self.encoder.fine_bins
        codes = op("Where", op("IsNaN", numbers), bins.missing, op("Add", op.ranks(bins.edges, numbers), 1))
        coarse = op("Gather", bins.coarse_bins.ravel(), op("Add", codes, np.arange(len(bins.edges)) * MOST_BINS))
        fields = [coarse, *[self.zeros] * len(self.lists)]
        if len(fine):
            values, each_shift = op.columns(numbers, fine.numbers), np.arange(len(fine)) // len(SHIFTS)
            ranks = op.columns(op.ranks(fine.edges, values), each_shift)
            shifted = op("Add", op("Div", ranks, np.tile(2**SHIFTS, len(fine.numbers))), 1)
            fields.append(op("Where", op("IsNaN", op.columns(values, each_shift)), 0, shifted))
        return [codes], fields

    def _levels(self, fields: Tensor) -> list[Tensor]:
        op, levels = self.op, self.encoder.levels
        if not levels.keys:
            return []
        orders = [keys.view(np.int64).argsort() for keys in levels.keys]  # signed keys sort differently
        lines = [keys.view(np.int64)[order] for keys, order in zip(levels.keys, orders, strict=True)]
        found = op.find(lines, op.columns(fields, levels.categories))
        codes = np.concatenate([np.append(0, order + 1) for order in orders])
        return [op("Gather", codes, op("Add", found, np.cumsum(levels.sizes) - levels.sizes))]

    def _statistics(self, fields: Tensor) -> list[Tensor]:
        op, statistics = self.op, self.encoder.statistics
        if not len(statistics):
            return []
        bits = self._mixed([op.columns(fields, each) for each in statistics.fields.T])
        found = op.find([statistics.keys.astype(np.int64)], op("Add", bits, np.arange(len(statistics.fields)) << 32))
        return [op("Flatten", op("Gather", np.roll(statistics.codes[0], 1, axis=0), found))]  # unseen comes first

    def _leaves(self, codes: list[Tensor]) -> list[Tensor]:
        """All trees go down one level at a time. A leaf is its own child."""
        op, forest = self.op, self.predictor.forest
        if not len(forest):
            return []
        is_leaf, has_table, nodes = forest.feature == LEAF, forest.table_size > 0, np.arange(len(forest.feature))
        # A threshold t is a table too: its codes from t to t + 1 go left, then right.
        lowest = np.where(is_leaf | has_table, 0, np.floor(np.nan_to_num(forest.threshold)).clip(-1, MOST_BINS))
        lowest, sides = lowest.astype(np.int64), np.append(forest.tables, [True, False])
        highest = np.where(has_table, forest.table_size - 1, lowest + 1)
        shifts = np.where(has_table, forest.table_starts, len(forest.tables) - lowest)
        left = np.where(is_leaf, nodes, nodes + 1)
        tables = [op.constant(each) for each in (forest.feature.clip(0), lowest, highest, shifts, left, forest.right)]
        inputs, goes_left, node = (
            op.beside([*codes, self.zeros]),
            op.constant(sides),
            op("Add", self.zeros, forest.roots),
        )
        for _ in range(forest.depth):
            feature, low, high, shift, if_left, if_right = (op("Gather", table, node) for table in tables)
            code = op("Min", op("Max", op("GatherElements", inputs, feature, axis=1), low), high)
            node = op("Where", op("Gather", goes_left, op("Add", code, shift)), if_left, if_right)
        return [op("Sub", op("Gather", forest.leaves_before, node), forest.leaf_starts)]

    def _hashed(self, fields: Tensor) -> list[Tensor]:
        """(rows, terms, outputs) for the ids and crosses, and for the items of each feature that has a list."""
        op, encoder, hashed = self.op, self.encoder, self.encoder.hashed
        if not len(hashed):
            return []

        def buckets(features: np.ndarray, keys: Sequence[Tensor]) -> Tensor:
            scaled = op.high_half(op("Mul", self._mixed(keys), hashed.sizes[features]))
            return op("Add", scaled, hashed.starts[features])

        found, values = [], []
        if len(single := encoder.single):
            found.append(buckets(single, [op.columns(fields, each) for each in hashed.fields[single].T]))
            values.append(op("Add", op("Cast", self.zeros, to=FLOAT), np.ones(len(single))))
        for feature in encoder.listed:
            (keys, own), others = self.lists[hashed.fields[feature, 0]], hashed.fields[feature, 1:]
            found.append(buckets(feature, [keys, *(op.columns(fields, [each]) for each in others)]))
            values.append(own)
        ranks = op.find([self.predictor.buckets.members().astype(np.int64)], op.beside(found))
        weights = op("Gather", self.predictor.hashed.T, ranks)
        return [op("Mul", weights, op("Unsqueeze", op.beside(values), [2]))]

    def _mixed(self, keys: Sequence[Tensor]) -> Tensor:
        op = self.op
        first, second, third = (op("Mul", key, factor) for key, factor in zip(keys, FIELD_FACTORS, strict=True))
        key = op("Add", op("Add", first, second), third)
        return op.high_half(op("Mul", op("BitwiseXor", key, op.high_half(key)), MIXER))
