"""Writing an ONNX graph as expressions, in the standard operators of the default domain and of `ai.onnx.ml`."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper

from gbdtlr_spark.trees.forest import LEAF, Forest, Node

OPSETS = {"": 18, "ai.onnx.ml": 5}  # the first with BitwiseXor, and the first whose trees give doubles
INT, FLOAT = TensorProto.INT64, TensorProto.DOUBLE

Tensor = str  # its name

_AT_MOST, _MEMBER = 0, 6  # the modes of TreeEnsemble's nodes


class Builder:
    """Tensors are int64, doubles or booleans. Integer arithmetic wraps around, so int64 can stand for uint64.

    As in `Rows`, features run down and rows across, which lets each operator work on long runs.
    """

    def __init__(self, taken: Sequence[str]) -> None:
        """`taken` are the names of the inputs and outputs."""
        self._names = (name for name in map("t{}".format, count()) if name not in taken)
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node. An input that is no tensor becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = next(self._names)
        self._nodes.append(helper.make_node(operator, names, [output], name=output, **attributes))
        return output

    def constant(self, value: Any, unsigned: bool = False) -> Tensor:
        array = np.asarray(value)
        if array.dtype.kind in "iu":
            array = array.astype(np.uint64 if unsigned else np.int64)
        self._constants.append(numpy_helper.from_array(array, name := next(self._names)))
        return name

    def lines(self, matrix: Tensor, places: Any) -> Tensor:
        return self("Gather", matrix, np.asarray(places, np.int64))

    def stacked(self, matrices: Sequence[Tensor]) -> Tensor:
        return self("Concat", *matrices, axis=0)

    def sum(self, tensor: Tensor, keep: bool = False) -> Tensor:
        """Over the first axis."""
        return self("ReduceSum", tensor, [0], keepdims=int(keep))

    def high_half(self, words: Tensor) -> Tensor:
        unsigned = self("Cast", words, to=TensorProto.UINT64)
        return self("Cast", self("BitShift", unsigned, self.constant(32, True), direction="RIGHT"), to=INT)

    def looked_up(self, wanted: Tensor, keys: np.ndarray, values: np.ndarray, default: float) -> Tensor:
        """The value of each wanted key. `values` are integers or doubles."""
        kind = np.float64 if values.dtype.kind == "f" else np.int64
        if not len(keys):  # which the operator does not allow
            keys, values = np.zeros(1), np.array([default])
        return self(
            "LabelEncoder",
            wanted,
            domain="ai.onnx.ml",
            keys_tensor=numpy_helper.from_array(keys.astype(np.int64)),
            values_tensor=numpy_helper.from_array(values.astype(kind)),
            default_tensor=numpy_helper.from_array(np.array([default], kind)),
        )

    def ranks(self, lines: Sequence[np.ndarray], values: Tensor) -> Tensor:
        """How many entries of its own rising line lie below each value. A binary search is a tree."""

        def search(line: int, low: int, high: int) -> list[Node]:
            if low == high:
                return [Node(value=low)]
            middle = (low + high) // 2
            return [Node(line, lines[line][middle]), *search(line, low, middle), *search(line, middle + 1, high)]

        forest = Forest.from_nodes([node for line, each in enumerate(lines) for node in search(line, 0, len(each))])
        return self("Cast", self("Transpose", self.trees(forest, np.arange(len(lines)), values)), to=INT)

    def trees(self, forest: Forest, targets: np.ndarray, inputs: Tensor) -> Tensor:
        """(rows, targets): the sum of the values of each target's trees. `targets` has one entry for each tree.

        A category's code must come in raised by 1, since onnxruntime is quick only for sets of positive numbers.
        """
        numbers = np.arange(len(forest.feature))
        is_leaf = forest.feature == LEAF
        # Nodes and leaves share one numbering. A leaf is also a node that leads to itself, for a tree without splits.
        if_true, if_false = np.where(is_leaf, numbers, numbers + 1), forest.right.copy()
        members: list[float] = []
        for node in np.flatnonzero(forest.table_size).tolist():
            goes_left = forest.table(node)
            if goes_left[-1]:  # the side of all other codes, which no set can list
                if_true[node], if_false[node] = if_false[node], if_true[node]
            codes = np.flatnonzero(goes_left != goes_left[-1]) + 1.0
            members += [*codes, np.nan] if len(codes) else [-1.0, np.nan]  # NaN ends a set, and none may be empty
        sets = {"membership_values": numpy_helper.from_array(np.array(members))} if members else {}
        weights = np.zeros(len(numbers))
        weights[is_leaf] = forest.values
        return self(
            "TreeEnsemble",
            self("Transpose", inputs),
            domain="ai.onnx.ml",
            n_targets=int(targets.max()) + 1,
            tree_roots=forest.roots.tolist(),
            nodes_featureids=forest.feature.clip(0).tolist(),
            nodes_modes=numpy_helper.from_array(np.where(forest.table_size, _MEMBER, _AT_MOST).astype(np.uint8)),
            nodes_splits=numpy_helper.from_array(np.where(np.isnan(forest.threshold), 0.0, forest.threshold)),
            nodes_truenodeids=if_true.tolist(),
            nodes_trueleafs=is_leaf[if_true].astype(int).tolist(),
            nodes_falsenodeids=if_false.tolist(),
            nodes_falseleafs=is_leaf[if_false].astype(int).tolist(),
            leaf_targetids=targets.repeat(np.diff(forest.roots, append=len(numbers))).tolist(),
            leaf_weights=numpy_helper.from_array(weights),
            **sets,
        )

    def model(self, inputs: Sequence[Any], outputs: Mapping[str, tuple[Tensor, list[Any]]]) -> ModelProto:
        """`outputs` are doubles: by name, the tensor and its shape."""
        nodes = self._nodes + [helper.make_node("Identity", [each], [name]) for name, (each, _) in outputs.items()]
        results = [helper.make_tensor_value_info(name, FLOAT, shape) for name, (_, shape) in outputs.items()]
        graph = helper.make_graph(nodes, "gbdtlr", inputs, results, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return helper.make_model_gen_version(graph, opset_imports=opsets)


def by_line(values: Any) -> np.ndarray:
    """One value for each line of a matrix."""
    return np.asarray(values)[:, None]
