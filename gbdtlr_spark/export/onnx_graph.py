"""What `Predictor` computes, as an ONNX graph."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from onnx import ModelProto, helper

from gbdtlr_spark.export.onnx_builder import FLOAT, INT, Builder, Tensor, by_line
from gbdtlr_spark.export.onnx_inputs import Signature
from gbdtlr_spark.features.bins import MOST_BINS, OTHER_LEVEL, SHIFTS
from gbdtlr_spark.features.hashing import FIELD_FACTORS, MIXER
from gbdtlr_spark.features.statistics import OF_LABEL, UNKNOWN_DEVIATION, deviation_codes
from gbdtlr_spark.linear.objective import INTERCEPT
from gbdtlr_spark.model.predictor import Predictor
from gbdtlr_spark.model.value import Model
from gbdtlr_spark.trees.forest import Forest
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
        self.zeros = op("Expand", 0, op("Concat", [1], rows, axis=0))  # one line
        self.lists: dict[int, tuple[Tensor, Tensor]] = {}  # by field: the keys and values of the items

    def build(self) -> ModelProto:
        op, predictor = self.op, self.predictor
        numbers, keys = self._rows()
        bins, number_fields = self._bins(op.stacked(numbers)) if numbers else ([], [])
        fields = op.stacked([*keys, *number_fields, self.zeros])
        columns = [op("Add", self.zeros, INTERCEPT), *(op("Add", each, by_line(predictor.bin_starts)) for each in bins)]
        terms = [op.sum(op("Gather", predictor.dense.T, op.stacked(columns))), *self._hashed(fields)]
        if len(predictor.forest):
            terms.append(self._trees([*bins, *self._levels(fields), *self._statistics(fields, bins)]))
        margins = op("Sum", *terms)
        if self.model.outputs == 1:
            margins = op("Pad", margins, [0, 1, 0, 0])  # the negative class has the margin 0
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
                keys.append(op("Unsqueeze", column.name, [0]) if is_needed else op("Add", self.zeros, MISSING_KEY))
            elif column.kind == "list":
                numbers += self._list(column, is_needed)
            else:
                if not is_needed:
                    values = op("Add", op("Cast", self.zeros, to=FLOAT), np.full((column.size, 1), np.nan))
                elif column.kind == "vector":
                    values = op("Transpose", column.name)
                else:
                    values = op("Unsqueeze", column.name, [0])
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
        op = self.op
        if is_needed:
            keys, weights = op("Transpose", column.name), op("Transpose", self.signature.weights_name(column))
        else:
            keys, weights = self.zeros, op("Cast", self.zeros, to=FLOAT)
        is_item = op("Greater", op("Abs", weights), 1e-100)
        weights = op("Where", is_item, weights, 0.0)
        norm = op("Max", op("Sqrt", op.sum(op("Mul", weights, weights), keep=True)), 1e-300)
        self.lists[self.encoder.lists[len(self.lists)]] = keys, op("Div", weights, norm)
        totals = op("CumSum", op.stacked([op("Cast", self.zeros, to=FLOAT), weights]), 0)  # in order, as `Scorer` adds
        return [op.sum(op("Cast", is_item, to=FLOAT), keep=True), op.lines(totals, [-1])]

    def _bins(self, numbers: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The bins; and the fields that follow the categories: coarse bins, a zero for each list, and fine bins."""
        op, bins = self.op, self.encoder.bins
        codes = op("Where", op("IsNaN", numbers), by_line(bins.missing), op("Add", op.ranks(bins.edges, numbers), 1))
        coarse = op("GatherElements", bins.coarse_bins, codes, axis=1)
        return [codes], [coarse, *[self.zeros] * len(self.lists), *self._fine_bins(numbers)]

    def _fine_bins(self, numbers: Tensor) -> list[Tensor]:
        """A line for each field, which is zero unless a feature uses it."""
        op, encoder, fine = self.op, self.encoder, self.encoder.fine_bins
        in_use = np.union1d(encoder.hashed.fields, encoder.statistics.fields) - encoder.lists.stop
        lines = [self.zeros] * len(fine)
        for place, (number, edges) in enumerate(zip(fine.numbers, fine.edges, strict=True)):
            if len(fields := in_use[in_use // len(SHIFTS) == place]):
                values = op.lines(numbers, [number])
                for field in fields:
                    step = 1 << SHIFTS[field % len(SHIFTS)]
                    present = op("Add", op.ranks([edges[step - 1 :: step]], values), 1)
                    lines[field] = op("Where", op("IsNaN", values), fine.missing[place, field % len(SHIFTS)], present)
        return lines

    def _levels(self, fields: Tensor) -> list[Tensor]:
        """Each raised by 1, as `Builder.trees` needs them."""
        op, levels = self.op, self.encoder.levels
        return [
            op.looked_up(op.lines(fields, [category]), keys, np.arange(len(keys)) + 2, default=OTHER_LEVEL + 1)
            for category, keys in zip(levels.categories, levels.keys, strict=True)
        ]

    def _statistics(self, fields: Tensor, bins: list[Tensor]) -> list[Tensor]:
        op, statistics = self.op, self.encoder.statistics
        if not len(statistics):
            return []
        prefixes = by_line(np.arange(len(statistics.fields)) << 32)
        keys = op("Add", self._mixed([op.lines(fields, each) for each in statistics.fields.T]), prefixes)
        packed = statistics.codes[0] @ np.array([2**32, 1])  # unpacking is quicker than two more lookups
        found = op.looked_up(keys, statistics.keys, packed[:-1], default=packed[-1])
        firsts, counts = op.high_half(found), op("BitwiseAnd", found, 2**32 - 1)
        inputs = []
        for line, number in enumerate(statistics.numbers):
            first, count = op.lines(firsts, [line]), op.lines(counts, [line])
            if number != OF_LABEL:
                first = self._deviation(op.lines(bins[0], [number]), first, count)
            inputs += [first, count]
        return inputs

    def _deviation(self, bins: Tensor, means: Tensor, counts: Tensor) -> Tensor:
        """From a table by bin and mean bin."""
        op, codes = self.op, np.arange(MOST_BINS)
        table = deviation_codes(codes[:, None], codes, np.array(True))
        deviations = op("Gather", table.ravel(), op("Add", op("Mul", bins, MOST_BINS), means))
        return op("Where", op("Greater", counts, 0), deviations, UNKNOWN_DEVIATION)

    def _trees(self, codes: list[Tensor]) -> Tensor:
        """A leaf has one weight, so each output gets a copy of the forest."""
        op, forest = self.op, self.predictor.forest
        shifts = self.predictor.leaf_starts - forest.leaf_starts
        columns = np.arange(forest.leaf_count) + shifts.repeat(forest.leaf_sizes)
        copies = Forest.joined(replace(forest, values=weights[columns]) for weights in self.predictor.dense)
        outputs = np.arange(self.model.outputs).repeat(len(forest))
        return op.trees(copies, outputs, op("Cast", op.stacked(codes), to=FLOAT))

    def _hashed(self, fields: Tensor) -> list[Tensor]:
        """(rows, outputs) for the ids and crosses, with the items of each feature that has a list."""
        op, encoder, hashed = self.op, self.encoder, self.encoder.hashed
        if not len(hashed):
            return []

        def buckets(features: np.ndarray, keys: Sequence[Tensor]) -> Tensor:
            scaled = op.high_half(op("Mul", self._mixed(keys), by_line(hashed.sizes[features])))
            return op("Add", scaled, by_line(hashed.starts[features]))

        found, values = [], []
        if len(single := encoder.single):
            found.append(buckets(single, [op.lines(fields, each) for each in hashed.fields[single].T]))
            values.append(op("Add", op("Cast", self.zeros, to=FLOAT), np.ones((len(single), 1))))
        for feature in encoder.listed:
            (keys, own), others = self.lists[hashed.fields[feature, 0]], hashed.fields[feature, 1:]
            found.append(buckets(np.array([feature]), [keys, *(op.lines(fields, [each]) for each in others)]))
            values.append(own)
        members, wanted, factors = self.predictor.buckets.members(), op.stacked(found), op.stacked(values)
        sums = [
            op.sum(op("Mul", op.looked_up(wanted, members, weights[1:], default=0.0), factors), keep=True)
            for weights in self.predictor.hashed
        ]
        return [op("Transpose", op.stacked(sums))]

    def _mixed(self, keys: Sequence[Tensor]) -> Tensor:
        op = self.op
        first, second, third = (op("Mul", key, factor) for key, factor in zip(keys, FIELD_FACTORS, strict=True))
        key = op("Add", op("Add", first, second), third)
        return op.high_half(op("Mul", op("BitwiseXor", key, op.high_half(key)), MIXER))
