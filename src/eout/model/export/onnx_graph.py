"""The ONNX backend. It uses standard operators only, in double precision."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from eout import __version__
from eout.core.arrays import Array
from eout.learners.additive.axes import LINES, STEPS, Axis
from eout.learners.additive.predictor import AdditivePredictor
from eout.learners.trees.flat import CATEGORY, MISSING_RIGHT
from eout.learners.trees.predict.predictor import TreePredictor
from eout.model.export.pipeline import Pipeline
from eout.model.export.reading import input_columns
from eout.model.export.splits import rightward_codes, scalar_trees
from eout.model.export.symbols import Backend, Matrix, minimum, where, width_of
from eout.model.inputs import DAY
from eout.model.model import Model
from eout.table.columns import Column
from eout.table.inference.labels import UNSEEN

OPSETS = {"": 21, "ai.onnx.ml": 5}
IR_VERSION = 10
BRANCH_AT_MOST, BRANCH_MEMBER = 0, 6
OPERATORS = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "less": "Less",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "equal": "Equal",
    "bitwise_and": "And",
    "isnan": "IsNaN",
    "absolute": "Abs",
    **{name: name.title() for name in ("where", "exp", "log", "sqrt", "floor", "ceil")},
}


def input_names(model: Model) -> dict[str, str]:
    """A column keeps its name, unless an output has that."""
    columns = [column.name for column in input_columns(model)]
    others = ["probabilities"] if model.decision else ["low", "high"]
    outputs, names = {"prediction", *others, *(f"q_{each.level:g}" for each in model.quantile_models)}, {}
    for column in columns:
        names[column] = column
        while names[column] in outputs or (names[column] != column and names[column] in columns):
            names[column] += "_input"
    return names


def to_onnx(model: Model, level: float) -> onnx.ModelProto:
    graph = Graph(input_names(model))
    outputs = [
        graph.output(name, matrix, model) for name, matrix in Pipeline(model, graph).outputs(level).items()
    ]
    needed, nodes = {output.name for output in outputs}, []
    for node in reversed(graph.nodes):
        if node.output[0] in needed:
            needed.update(node.input)
            nodes.append(node)
    constants = [constant for constant in graph.constants.values() if constant.name in needed]
    return helper.make_model(
        helper.make_graph(nodes[::-1], "eout", graph.inputs, outputs, constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="eout",
        producer_version=__version__,
    )


class Graph(Backend):
    """A matrix's value is a tensor's name. One that is the same for all rows may have a single row."""

    def __init__(self, names: dict[str, str]) -> None:
        self.names, self.prefix = names, "_"
        while any(name.startswith(self.prefix) for name in names.values()):
            self.prefix += "_"
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[bytes, onnx.TensorProto] = {}

    def node(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        output = output or f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, list(map(self._tensor, inputs)), [output], **attributes))
        return output

    def _tensor(self, given: Any) -> str:
        if isinstance(given, Matrix | str):
            return str(getattr(given, "value", given))
        constant = numpy_helper.from_array(np.asarray(given))
        key, constant.name = constant.SerializeToString(), f"{self.prefix}c{len(self.constants)}"
        return self.constants.setdefault(key, constant).name

    def _input(self, column: Column, kind: int) -> str:
        self.inputs.append(helper.make_tensor_value_info(self.names[column.name], kind, ["rows"]))
        return self.node("Unsqueeze", self.names[column.name], [1])

    def output(self, name: str, matrix: Matrix, model: Model) -> onnx.ValueInfoProto:
        is_label = name == "prediction" and model.decision is not None
        kind = helper.np_dtype_to_tensor_dtype(model.classes_.dtype) if is_label else TensorProto.DOUBLE
        if name == "probabilities":
            self.node("Identity", self._for_each_row(matrix), output=name)
            return helper.make_tensor_value_info(name, kind, ["rows", matrix.width])
        self.node("Squeeze", self._for_each_row(matrix), [1], output=name)
        return helper.make_tensor_value_info(name, kind, ["rows"])

    def _for_each_row(self, matrix: Matrix) -> str:
        return self.node(
            "Expand", matrix, self.node("Concat", self.node("Shape", self.inputs[0].name), [1], axis=0)
        )

    def number(self, column: Column) -> Matrix:
        return Matrix(self, self._input(column, TensorProto.DOUBLE), 1)

    def date(self, column: Column) -> dict[str, Matrix]:
        return _date_parts(self.number(column))

    def category(self, column: Column, spellings: dict[str, int]) -> Matrix:
        table: dict[str, Any] = {
            "keys_strings": list(spellings),
            "values_int64s": list(spellings.values()),
            "default_int64": UNSEEN,
        }
        codes = self.node(
            "LabelEncoder", self._input(column, TensorProto.STRING), domain="ai.onnx.ml", **table
        )
        return Matrix(self, self.node("Cast", codes, to=TensorProto.DOUBLE), 1)

    def constant(self, values: Array) -> Matrix:
        return _Constant(self, self._tensor(np.array([values], np.float64)), len(values))

    def apply(self, function: str, *arguments: Any) -> Matrix:
        if function == "clip":  # ONNX's own takes one pair of bounds for all the columns.
            values, low, high = arguments
            return where(values < low, low, where(values > high, high, values))
        width = width_of(arguments)
        given = [each if isinstance(each, Matrix) else np.asarray(each, np.float64) for each in arguments]
        if function == "float32":
            return type(arguments[0])(
                self,
                self.node("Cast", self.node("Cast", *given, to=TensorProto.FLOAT), to=TensorProto.DOUBLE),
                width,
            )
        if function == "not_equal":
            return Matrix(self, self.node("Not", self.node("Equal", *given)), width)
        is_constant = all(isinstance(each, _Constant | np.ndarray) for each in given)
        return (_Constant if is_constant else Matrix)(self, self.node(OPERATORS[function], *given), width)

    def take(self, matrix: Matrix, columns: Array) -> Matrix:
        if np.array_equal(columns, np.arange(matrix.width)):
            return matrix
        return type(matrix)(self, self.node("Gather", matrix, columns, axis=1), len(columns))

    def join(self, matrices: Sequence[Matrix]) -> Matrix:
        tensors = [self._for_each_row(each) if isinstance(each, _Constant) else each for each in matrices]
        return Matrix(self, self.node("Concat", *tensors, axis=1), sum(each.width for each in matrices))

    def matmul(self, matrix: Matrix, weights: Array) -> Matrix:
        if not matrix.width:
            return self.constant(np.zeros(weights.shape[1]))
        return type(matrix)(self, self.node("MatMul", matrix, weights), weights.shape[1])

    def largest(self, matrix: Matrix) -> Matrix:
        return type(matrix)(self, self.node("ReduceMax", matrix, [1]), 1)

    def look_up(self, table: Array, positions: Matrix) -> Matrix:
        found = self.node(
            "Gather", table.astype(np.float64), self.node("Cast", positions, to=TensorProto.INT64)
        )
        return type(positions)(
            self, self.node("Flatten", found), positions.width * int(np.prod(table.shape[1:]))
        )

    def match(self, matrix: Matrix, keys: Array, values: Array) -> Matrix:
        def positions(column: Matrix, known: Array) -> Matrix:
            table = {
                "keys_tensor": known,
                "values_tensor": np.arange(len(known)),
                "default_tensor": [len(known)],
            }
            tensors = {name: numpy_helper.from_array(np.asarray(each, float)) for name, each in table.items()}
            return Matrix(self, self.node("LabelEncoder", column, domain="ai.onnx.ml", **tensors), 1)

        if not len(keys):
            return self.constant(np.zeros(values.shape[1]))
        matrix, keys = (
            where(np.isnan(matrix), np.inf, matrix + 0.0),
            np.where(np.isnan(keys), np.inf, keys + 0.0),
        )
        wanted, numbered = self.constant(np.zeros(1)), np.zeros(len(keys))
        for at, column in enumerate(keys.T):
            known, numbers = np.unique_inverse(column)
            wanted = positions(matrix[at], known) + wanted * (len(known) + 1)
            numbered = numbers + numbered * (len(known) + 1)
        return self.look_up(np.vstack([values, np.zeros(values.shape[1])]), positions(wanted, numbered))

    def interpolate(self, values: Matrix, knots: Array, heights: Array) -> Matrix:
        return _ramps(values, knots) @ np.diff(heights)[:, None] + heights[0]

    def best_label(self, merits: Matrix, labels: Sequence[Any]) -> Matrix:
        table = np.array(labels, object if isinstance(labels[0], str) else None)
        return Matrix(self, self.node("Gather", table, self.node("ArgMax", merits, axis=1)), 1)

    def trees(self, predictor: TreePredictor, X: Matrix) -> Matrix:
        forests = list(scalar_trees(predictor))
        baseline = np.array([forest.baseline for forest in forests])
        splits = np.concatenate([forest.splits for forest in forests])
        if not len(splits):
            return self.constant(baseline)
        starts = np.cumsum([(0, 0), *((len(each.splits), len(each.leaves)) for each in forests)], axis=0)

        def renumbered(name: str) -> Array:
            own = (getattr(forest, name) for forest in forests)
            return np.concatenate(
                [r + np.where(r < 0, -leaf, split) for r, (split, leaf) in zip(own, starts, strict=False)]
            )

        # A test that holds leads to `true`. A missing value takes that way only where it is tracked.
        true, false, members = renumbered("left"), renumbered("right"), []
        is_set = splits["rule"] == CATEGORY
        for position in np.flatnonzero(is_set):
            others_go_right, codes = rightward_codes(predictor, splits[position])
            members += [*(codes if len(codes) else [-1]), np.nan]
            if not others_go_right:
                true[position], false[position] = false[position], true[position]
        attributes = {
            "nodes_modes": np.where(is_set, BRANCH_MEMBER, BRANCH_AT_MOST).astype(np.uint8),
            "nodes_splits": splits["threshold"],
            "leaf_weights": np.concatenate([forest.leaves for forest in forests]),
            **({"membership_values": np.array(members)} if members else {}),
        }
        lists = {
            "tree_roots": renumbered("roots"),
            "nodes_featureids": splits["feature"],
            "nodes_missing_value_tracks_true": ~is_set & (splits["rule"] != MISSING_RIGHT),
            "leaf_targetids": np.arange(len(forests)).repeat(np.diff(starts[:, 1])),
        }
        for name, children in ("true", true), ("false", false):
            lists |= {
                f"nodes_{name}nodeids": np.maximum(children, ~children),
                f"nodes_{name}leafs": children < 0,
            }
        sums = self.node(
            "TreeEnsemble",
            X,
            domain="ai.onnx.ml",
            n_targets=len(forests),
            **{
                name: numpy_helper.from_array(np.ascontiguousarray(array))
                for name, array in attributes.items()
            },
            **{name: array.astype(np.int64).tolist() for name, array in lists.items()},
        )
        return Matrix(self, sums, len(forests)) + baseline

    def additive(self, predictor: AdditivePredictor, X: Matrix) -> Matrix:
        places = {axis: self._place(axis, X[axis.feature]) for term in predictor.terms for axis in term.axes}
        total = self.constant(predictor.intercept)

        def entry(table: Array, axes: Sequence[Axis], first: Any) -> Matrix:
            if not axes:
                return self.look_up(table.reshape(-1, table.shape[-1]), first)
            (cell, fraction), size = places[axes[0]], axes[0].size
            low = entry(table, axes[1:], cell + first * size)
            if fraction is None:
                return low
            return low + fraction * (entry(table, axes[1:], minimum(cell + 1, size - 1) + first * size) - low)

        for axes, table in predictor.terms:
            total = total + entry(table, axes, 0)
        return total

    def _place(self, axis: Axis, values: Matrix) -> tuple[Matrix, Matrix | None]:
        """As `Axis.locate`."""
        if axis.kind == LINES:
            place = where(np.isnan(values), 0, _ramps(values, axis.points).sum() + 1)
            return (cell := np.floor(place)), place - cell
        if axis.kind == STEPS:
            return where(np.isnan(values), 0, where(values >= axis.points, 1, 0).sum() + 1), None
        return where(values == axis.points, 1, 0) @ axis.cells[:, None], None


class _Constant(Matrix):
    """It has a single row."""


def _ramps(values: Matrix, knots: Array) -> Matrix:
    """Return how far each value has come from each knot to the next, from 0 to 1."""
    return ((values - knots[:-1]) / np.maximum(np.diff(knots), 1e-300)).clip(0, 1)


def _whole(values: Matrix, divisor: float) -> Matrix:
    return np.floor(values / divisor)


def _date_parts(seconds: Matrix) -> dict[str, Matrix]:
    """Count in years that start in March: the leap day then comes last, and the months' lengths follow a line."""
    day = _whole(seconds, DAY) + 719_468  # Since 1 March of the year 0.
    day = day - 146_097 * _whole(day, 146_097)  # The calendar repeats every 400 years.
    year = _whole(day - _whole(day, 1460) + _whole(day, 36_524) - _whole(day, 146_096), 365)
    day = day - (365 * year + _whole(year, 4) - _whole(year, 100))
    month = _whole(5 * day + 2, 153)
    leap_days = [_whole(each, 4) - _whole(each, 100) + _whole(each, 400) for each in (year, year - 1)]
    return {
        "": seconds,
        "month": where(month < 10, month + 3, month - 9),
        "day of month": day - _whole(153 * month + 2, 5) + 1,
        "day of year": where(day < 306, day + 60 + leap_days[0] - leap_days[1], day - 305),
    }
