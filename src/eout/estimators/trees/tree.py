"""Single decision trees."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import sklearn.tree
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.estimators.checks import check_integer, context_for, draw_seed
from eout.estimators.trees.cart_base import CartBase, CartClassification, CartRegression
from eout.estimators.trees.options import store_parameters
from eout.learners.trees.binning.binned import MAX_BINS
from eout.learners.trees.cart.grow import Statistics, TreeGrower
from eout.learners.trees.cart.pruning import pruning_path
from eout.learners.trees.cart.structure import TreeStructure
from eout.learners.trees.flat import Trees
from eout.learners.trees.predict.predictor import TreePredictor


class _Tree(CartBase):
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. The input is checked whatever `check_input` says, since that costs little."""
        X, y, weights = self._read(X, y, sample_weight)
        settings, context = self._settings(len(y)), context_for()
        binned = self._bin(X, weights, MAX_BINS, context)
        self._saw_missing = binned.has_missing
        grower = TreeGrower(binned, y, settings, self._class_counts)
        weights = np.ones(len(y)) if weights is None else weights
        return self._adopt(*grower.grow(weights, draw_seed(self.random_state), context))

    def _adopt(self, tree: Trees, statistics: Statistics) -> Self:
        self.__dict__.pop("tree_", None)
        self.max_features_, self._statistics = self._n_tried(), statistics
        self._predictor = TreePredictor(Trees.join([tree]), np.zeros(self._n_scores))
        return self

    @cached_property
    def tree_(self) -> TreeStructure:
        check_is_fitted(self)
        widths = np.maximum(self._class_counts, 1)
        return TreeStructure(self._predictor, self._statistics, self.n_features_in_, widths)

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    def apply(self, X: Any, check_input: bool = True) -> Array:
        """Return the node of `tree_` at which each row ends."""
        return self.tree_.apply(*self._features(X))

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Return a sparse matrix, rows x nodes, that marks the nodes through which each row passes."""
        return self.tree_.decision_path(*self._features(X))

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the `ccp_alphas` at which the full tree loses a branch, and its leaves' `impurities` at each."""
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        _, weights, impurities, _ = full._statistics
        alphas, totals = pruning_path(full._predictor.trees.nodes["left"], impurities * weights / weights[0])
        return Bunch(ccp_alphas=alphas, impurities=totals)

    def to_text(self, feature_names: Sequence[str] | None = None, max_depth: int | None = None) -> str:
        """Return the tree as indented rules, down to `max_depth`."""
        tree = self.tree_
        if feature_names is None:
            feature_names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(tree.n_features)])
        if len(feature_names) != tree.n_features:
            raise InputError(f"feature_names must name {tree.n_features} features, got {len(feature_names)}.")
        depth = tree.max_depth if max_depth is None else check_integer("max_depth", max_depth, 0)
        return "\n".join(tree.lines(list(feature_names), self._describe, depth, self._saw_missing))


# Registering lets scikit-learn's plot_tree and export_text accept these trees.
@sklearn.tree.DecisionTreeClassifier.register
class DecisionTreeClassifier(CartClassification, _Tree):
    """Ask one question about one column after another, until the rows that are left mostly share a class.

    Thresholds lie midway between neighbouring values in the node. Each split learns which way missing
    values go; if it saw none, they go with the larger child.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}
        The impurity that splits lower. The last two are the same.
    splitter : {"best", "random"}
        "random" tries one threshold for each column.
    max_depth, max_leaf_nodes : int or None
        With a limit on leaves, the leaf with the best split is split first.
    min_samples_split, min_samples_leaf : int or float
        The fewest rows in a node that is split, and in a leaf: a number or a share of all.
    min_weight_fraction_leaf : float
        The least share of the weight in a leaf.
    max_features : int, float, "sqrt", "log2" or None
        How many columns each node draws.
    random_state : int, RandomState or None
        It also settles ties between columns.
    min_impurity_decrease : float
        The least fall in impurity, times the node's share of the weight, for which to split.
    class_weight : dict, list of dicts, "balanced" or None
    ccp_alpha : float
        Prune to the subtree with the least impurity plus this much for each leaf.
    monotonic_cst : list, or dict by column name
        1 where the second of two classes may only grow likelier with a feature, -1 for less likely, or 0.
    max_bins : int or None
        A column with more distinct values than this is split only between bins. None is 65,534.

    Attributes
    ----------
    tree_ : TreeStructure
    classes_, n_classes_, n_outputs_, max_features_, feature_importances_, n_features_in_, feature_names_in_

    References
    ----------
    L. Breiman, J. Friedman, R. Olshen and C. Stone, "Classification and Regression Trees", 1984.

    Examples
    --------
    >>> X, y = [[20, 1], [30, 0], [50, 0], [60, 1], [70, 1]], ["no", "no", "no", "yes", "yes"]
    >>> print(DecisionTreeClassifier().fit(X, y).to_text(["age", "owner"]))
    age <= 55: no, 100% (3 rows)
    age > 55: yes, 100% (2 rows)
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        max_bins: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _describe(self, value: Array) -> str:
        targets = zip(self.classes_ if self.n_outputs_ > 1 else [self.classes_], value, strict=True)
        # Rounding down keeps 100% for leaves that are pure.
        return "; ".join(
            f"{labels[shares.argmax()]}, {math.floor(100 * shares.max() + 1e-9)}%"
            for labels, shares in targets
        )


@sklearn.tree.DecisionTreeRegressor.register
class DecisionTreeRegressor(CartRegression, _Tree):
    """Ask one question about one column after another, and predict the mean target of the rows that are left.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}
        With absolute error, leaves predict their median.

    The other parameters, the attributes and the source are those of `DecisionTreeClassifier`, less those
    about classes.

    Examples
    --------
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3], [np.nan]], [10, 12, 30, 32])
    >>> print(tree.to_text(["size"]))
    size <= 2.5: 11 (2 rows)
    size > 2.5 or missing: 31 (2 rows)
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        max_bins: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _describe(self, value: Array) -> str:
        return "; ".join(f"{mean:.6g}" for mean in value[:, 0])

    def _compute_partial_dependence_recursion(self, grid: Array, target_features: Sequence[int]) -> Array:
        """scikit-learn's `partial_dependence` calls this on whatever is registered as its regression tree."""
        return self.tree_.partial_dependence(np.asarray(grid, np.float64), target_features)
