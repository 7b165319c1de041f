"""Converters for skl2onnx, which takes any estimator that is registered with it."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import neighbors, svm
from sklearn.base import is_classifier

import eout
from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.estimators.linear.base import LinearModel
from eout.estimators.linear.classes import LogisticModel
from eout.estimators.trees.boosting_base import BoostingBase
from eout.interop.trees import plain_trees, predictor_of
from eout.learners.linear.gram import dense

TREES = "DecisionTree", "RandomForest", "HistGradientBoosting", "Bagging", "AdaBoost"
CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [False, True],
    "nocl": [False],
}


def register_onnx_converters() -> None:
    """Teach skl2onnx eout's estimators, alone or in pipelines. Call it once, before `to_onnx`."""
    from skl2onnx import update_registered_converter
    from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes

    for name in dir(eout):
        kind = getattr(eout, name) if name[0].isupper() else None
        if not (isinstance(kind, type) and (issubclass(kind, LinearModel) or name.startswith(TREES))):
            continue
        convert = partial(_convert, _linear_scores if issubclass(kind, LinearModel) else _tree_scores)
        if is_classifier(kind()):
            shapes, options = calculate_linear_classifier_output_shapes, CLASSIFIER_OPTIONS
        else:
            shapes, options = _regressor_shapes, None
        update_registered_converter(kind, f"Eout{name}", shapes, convert, options=options)
    _register_borrowed()


def _register_borrowed() -> None:
    """These estimators hold what skl2onnx reads from their namesakes, so its own converters serve."""
    from skl2onnx import update_registered_converter as register
    from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes as class_shapes
    from skl2onnx.operator_converters import k_means, nearest_neighbours, support_vector_machines
    from skl2onnx.shape_calculators.k_means import calculate_sklearn_kmeans_output_shapes as cluster_shapes

    register(
        eout.KMeans,
        "EoutKMeans",
        cluster_shapes,
        k_means.convert_sklearn_kmeans,
        options={"gemm": [True, False]},
    )
    options = CLASSIFIER_OPTIONS | {"raw_scores": [False], "optim": [None]}
    for kind, shapes, convert in [
        (eout.SVC, class_shapes, support_vector_machines.convert_sklearn_svm_classifier),
        (eout.KNeighborsClassifier, class_shapes, nearest_neighbours.convert_nearest_neighbors_classifier),
        (eout.KNeighborsRegressor, _regressor_shapes, nearest_neighbours.convert_nearest_neighbors_regressor),
    ]:
        own = options if is_classifier(kind()) else {"optim": [None]}
        register(kind, f"Eout{kind.__name__}", shapes, partial(_convert_namesake, convert), options=own)


def _convert_namesake(convert: Any, scope: Any, operator: Any, container: Any) -> None:
    """Hand skl2onnx's converter a class of scikit-learn's that holds the same fit."""
    model = operator.raw_operator
    if isinstance(model, eout.SVC):
        if not isinstance(model.kernel, str) or model.kernel == "precomputed":
            raise InputError("Only an SVC with a kernel that is given by name can be converted.")
        twin = svm.SVC(**{name: getattr(model, name) for name in svm.SVC().get_params()})
        vars(twin).update(
            classes_=model.classes_,
            intercept_=model.intercept_,
            dual_coef_=dense(model.dual_coef_),
            support_vectors_=dense(model.support_vectors_),
            _gamma=getattr(model, "_gamma", 1.0),
            _n_support=model.n_support_,
            _probA=model._platt()[0],
            _probB=model._platt()[1],
        )
    else:
        if model.metric_params or model.effective_metric_ not in ("euclidean", "manhattan", "minkowski"):
            raise InputError("Only neighbours by an unweighted Minkowski distance can be converted.")
        if model.weights not in ("uniform", None):
            raise InputError(
                "skl2onnx weighs neighbours wrongly, so only weights='uniform' can be converted."
            )
        first = model._targets[0]
        y = (
            model.classes_[first.offsets]
            if is_classifier(model)
            else first.values.reshape(-1, *model._target_shape)
        )
        twin = getattr(neighbors, type(model).__name__)(**model.get_params()).fit(dense(model._index.X), y)
    operator.raw_operator = twin
    try:
        convert(scope, operator, container)
    finally:
        operator.raw_operator = model


class _Graph:
    """Adds nodes to a model under conversion, and hands back the names of their results."""

    def __init__(self, scope: Any, container: Any, variable: Any) -> None:
        from skl2onnx.common.data_types import DoubleTensorType

        self.scope, self.container = scope, container
        self.dtype = np.dtype(np.float64 if isinstance(variable.type, DoubleTensorType) else np.float32)

    def constant(self, values: Any, dtype: Any = None) -> str:
        array, name = np.asarray(values, dtype or self.dtype), self.scope.get_unique_variable_name("constant")
        cells = [each.encode() for each in array.flat] if array.dtype.kind == "U" else array.ravel()
        self.container.add_initializer(name, _type_code(array.dtype), list(array.shape), cells)
        return name

    def add(self, kind: str, *inputs: str, out: str | None = None, **attributes: Any) -> str:
        out = out or self.scope.get_unique_variable_name(kind)
        self.container.add_node(
            kind, list(inputs), out, name=self.scope.get_unique_operator_name(kind), **attributes
        )
        return out

    def cast(self, name: str, dtype: Any = None) -> str:
        return self.add("Cast", name, to=_type_code(np.dtype(dtype or self.dtype)))


def _type_code(dtype: np.dtype[Any]) -> int:
    from onnx.helper import np_dtype_to_tensor_dtype

    return np_dtype_to_tensor_dtype(dtype)


def _regressor_shapes(operator: Any) -> None:
    model = operator.raw_operator
    if isinstance(model, LinearModel):
        width = len(np.atleast_2d(model.coef_))
    else:
        width = (
            model._targets[0] if isinstance(model, eout.KNeighborsRegressor) else predictor_of(model)
        ).n_outputs
    operator.outputs[0].type.shape = [operator.inputs[0].get_first_dimension(), width]


def _convert(scores_of: Any, scope: Any, operator: Any, container: Any) -> None:
    model, graph = operator.raw_operator, _Graph(scope, container, operator.inputs[0])
    scores, width = scores_of(graph, model, graph.cast(operator.inputs[0].full_name))
    outputs = [variable.full_name for variable in operator.outputs]
    if not is_classifier(model):
        graph.add("Exp" if getattr(model, "_logarithmic", False) else "Identity", scores, out=outputs[0])
        return
    if isinstance(model.classes_, list) or getattr(model, "_is_multilabel", False):
        raise InputError(f"A {type(model).__name__} with several targets cannot be converted.")
    is_log_odds, n_classes = isinstance(model, LogisticModel | BoostingBase), len(model.classes_)
    if width == 1 and n_classes == 2:
        scores = graph.add("Mul", scores, graph.constant([0, 1] if is_log_odds else [-1, 1]))
    if isinstance(model, eout.AdaBoostClassifier) and n_classes > 1:  # Its chances are a softmax of the vote.
        factor = (1 if n_classes == 2 else n_classes / (n_classes - 1) ** 2) / model.votes_.sum()
        scores, is_log_odds = graph.add("Mul", scores, graph.constant(factor)), True
    if is_log_odds:
        graph.add("Softmax", scores, out=outputs[1], axis=1)
    else:
        graph.add("Identity", scores, out=outputs[1])
    labels = graph.constant(model.classes_, str if model.classes_.dtype.kind in "OU" else np.int64)
    graph.add("Gather", labels, graph.add("ArgMax", scores, axis=1, keepdims=0), out=outputs[0])


def _linear_scores(graph: _Graph, model: Any, X: str) -> tuple[str, int]:
    coef = np.atleast_2d(dense(model.coef_))
    products = graph.add("MatMul", X, graph.constant(coef.T))
    return graph.add("Add", products, graph.constant(np.ravel(model.intercept_))), len(coef)


def _tree_scores(graph: _Graph, model: Any, X: str) -> tuple[str, int]:
    predictor = predictor_of(model)
    trees = list(plain_trees(predictor))
    left, right, missing_left, features, thresholds, values = map(np.concatenate, zip(*trees, strict=True))
    owners = np.repeat(np.arange(len(trees)), predictor.trees.sizes)
    numbers = np.concatenate([np.arange(size) for size in predictor.trees.sizes])
    is_kept = (values != 0) & (left < 0)[:, None]
    is_kept[left < 0, 0] |= ~is_kept[left < 0].any(axis=1)  # Every leaf needs an entry.
    leaves, outputs = np.nonzero(is_kept)
    attributes: dict[str, Any] = {
        "nodes_treeids": owners,
        "nodes_nodeids": numbers,
        "nodes_featureids": np.where(left < 0, 0, features),
        "nodes_modes": np.where(left < 0, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": np.maximum(left, 0),
        "nodes_falsenodeids": np.maximum(right, 0),
        "nodes_missing_value_tracks_true": missing_left.astype(np.int64),
        "nodes_values": _rounded_down(np.where(left < 0, 0, thresholds)),
        "target_treeids": owners[leaves],
        "target_nodeids": numbers[leaves],
        "target_ids": outputs,
        "target_weights": values[is_kept],
    }
    attributes = {name: array.tolist() for name, array in attributes.items()}
    if graph.dtype == np.float64:  # Only tensors can hold doubles.
        from onnx.numpy_helper import from_array

        del attributes["nodes_values"]
        attributes["nodes_values_as_tensor"] = from_array(np.where(left < 0, 0, thresholds), "thresholds")
    version = 3 if graph.dtype == np.float64 else 1
    sums = graph.add(
        "TreeEnsembleRegressor",
        X,
        op_domain="ai.onnx.ml",
        op_version=version,
        n_targets=predictor.n_outputs,
        **attributes,
    )
    return graph.add("Add", graph.cast(sums), graph.constant(predictor.baseline)), predictor.n_outputs


@np.errstate(over="ignore")
def _rounded_down(thresholds: Array) -> Array:
    """Return the float32 thresholds that send every float32 the same way."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
