"""Random forests."""

import copy
from functools import cached_property, partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.estimators.checks import check_choice, check_integer, check_number, context_for, draw_seed, warn
from eout.estimators.trees.cart_base import CartBase, CartClassification, CartRegression
from eout.estimators.trees.members import MemberSequence
from eout.estimators.trees.options import store_parameters
from eout.estimators.trees.tree import DecisionTreeClassifier, DecisionTreeRegressor
from eout.learners.trees.binning.binned import BYTE_BINS, MAX_ROWS
from eout.learners.trees.cart.forest import draw_counts, grow_trees, out_of_bag_scores, tree_seeds
from eout.learners.trees.cart.grow import Statistics
from eout.learners.trees.flat import Trees, running_total
from eout.learners.trees.predict.predictor import TreePredictor

# A tree splits each of few columns many times, so they need finer bins.
FEW_COLUMNS, BINS_FOR_FEW = 8, 4096


class _Forest(MemberSequence, CartBase):
    _tree_class: ClassVar[Any]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. With `bootstrap`, a row's weight sets its chance of being drawn."""
        before = copy.copy(self) if self.warm_start and hasattr(self, "_predictor") else None
        n_before = 0 if before is None else len(before._predictor.trees.sizes)
        n_trees = check_integer("n_estimators", self.n_estimators, max(1, n_before))
        context = context_for(self.n_jobs)
        if n_trees == n_before:
            warn("With warm_start, nothing is fitted unless n_estimators grows.")
            if hasattr(self, "oob_score_") or not self.oob_score:
                return self
        for name in "_predictor", "estimators_", "oob_score_", "oob_prediction_", "oob_decision_function_":
            self.__dict__.pop(name, None)
        X, y, weights = self._read(X, y, sample_weight)
        if before is None:
            self._seed = draw_seed(self.random_state)
        elif before._layout() != self._layout():
            raise InputError("A warm start needs the features, targets and classes of the first fit.")
        elif (self.criterion == "absolute_error") != bool(len(before._statistics.medians)):
            raise InputError("A warm start cannot change to or from criterion='absolute_error'.")
        self._sample_weight = weights
        settings, self._sampler = self._settings(len(y)), self._check_sampling(len(y), weights)
        default_bins = (
            BINS_FOR_FEW // self.n_features_in_ if self.n_features_in_ <= FEW_COLUMNS else BYTE_BINS
        )
        binned = self._bin(X, weights, default_bins, context)
        self._saw_missing = binned.has_missing

        def weigh(seed: int) -> Array:
            if self._sampler is None:
                return np.ones(len(y)) if self._sample_weight is None else self._sample_weight
            return self._weigh_sample(self._sampler(seed), y)

        grown = [] if before is None else [(before._predictor.trees, before._statistics)]
        seeds = tree_seeds(self._seed, n_trees)[n_before:]
        grown += grow_trees(binned, y, settings, self._class_counts, seeds, weigh, context)
        self._statistics = Statistics.join([statistics for _, statistics in grown])
        self._predictor = TreePredictor(
            Trees.join([tree for tree, _ in grown]), np.zeros(self._n_scores), n_trees
        )
        self._n_rows = len(y)
        if self.oob_score:
            self._set_oob_score_and_attributes(X, y, context)
        if self.verbose:
            print(f"Grew {len(seeds)} trees, making {n_trees} in all.")
        return self

    def _layout(self) -> tuple[Any, ...]:
        """Return what the inputs and outputs of the trees stand for."""
        labels = [np.asarray(each).tolist() for each in getattr(self, "classes_", ())]
        return self.n_features_in_, list(getattr(self, "feature_names_in_", ())), self.n_outputs_, labels

    def _check_sampling(self, n_rows: int, weights: Array | None) -> Any:
        """Return what draws a tree's row counts from its seed, or None if every tree gets all rows."""
        check_choice("bootstrap", self.bootstrap, (True, False))
        if not callable(self.oob_score):
            check_choice("oob_score", self.oob_score, (True, False))
        if not self.bootstrap:
            if self.max_samples is not None or self.oob_score:
                raise InputError("max_samples and oob_score need bootstrap=True.")
            return None
        n_draws = n_rows if self.max_samples is None else self.max_samples
        if not isinstance(n_draws, Integral):
            share = check_number("max_samples", n_draws, 0, above=True)
            n_draws = max(1, int(min(share * (n_rows if weights is None else weights.sum()), MAX_ROWS)))
        chances = None if weights is None else weights / weights.sum()
        self._n_samples_bootstrap = check_integer("max_samples", n_draws, 1, MAX_ROWS)
        return partial(draw_counts, n_rows, self._n_samples_bootstrap, chances=chances)

    def _weigh_sample(self, counts: Array, y: Array) -> Array:
        return counts

    @property
    def _seeds(self) -> list[int]:
        check_is_fitted(self)
        return tree_seeds(self._seed, len(self._predictor.trees.sizes))

    @property
    def estimator_(self) -> Any:
        check_is_fitted(self)
        return self.estimator

    @property
    def estimator(self) -> Any:
        """An unfitted tree with the forest's parameters."""
        names = self._tree_class().get_params().keys() - {"class_weight", "random_state"}
        return self._tree_class(**{name: getattr(self, name) for name in names})

    @cached_property
    def estimators_(self) -> list[Any]:
        """The trees as estimators of their own, made when first asked for."""
        template, trees = self.estimator_, self._predictor.trees
        for name in "n_features_in_", "n_outputs_", "n_classes_", "_class_counts", "_saw_missing":
            if hasattr(self, name):
                setattr(template, name, getattr(self, name))
        if hasattr(self, "classes_"):  # As in scikit-learn, they answer with positions among these.
            positions = [np.arange(count, dtype=np.float64) for count in self._class_counts]
            template.classes_ = positions if len(positions) > 1 else positions[0]
        starts, members = running_total(trees.sizes), []
        for i, (tree, seed) in enumerate(zip(trees.split([1] * len(trees.sizes)), self._seeds, strict=True)):
            member = copy.copy(template)
            member.random_state = seed
            members.append(
                member._adopt(
                    tree, Statistics(*(each[starts[i] : starts[i + 1]] for each in self._statistics))
                )
            )
        return members

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, with repeats."""
        seeds, rows = (
            self._seeds,
            np.arange(self._n_rows, dtype=np.int32 if self._n_rows < 2**31 else np.intp),
        )
        return [
            np.repeat(rows, 1 if self._sampler is None else self._sampler(seed).astype(np.intp))
            for seed in seeds
        ]

    def apply(self, X: Any) -> Array:
        """Return the node at which each row ends in each tree."""
        X, context = self._features(X)
        leaves = self._predictor.leaves(X, context)
        return np.column_stack(
            [tree.tree_.numbers[ends] for tree, ends in zip(self.estimators_, leaves.T, strict=True)]
        )

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """Return the trees' decision paths side by side, and the column at which each tree's begins."""
        X, context = self._features(X)
        paths = [tree.tree_.decision_path(X, context) for tree in self.estimators_]
        return sparse.hstack(paths, format="csr"), running_total(self._predictor.trees.sizes)

    def _set_oob_score_and_attributes(self, X: Any, y: Array, context: Context) -> None:
        scores, voters = out_of_bag_scores(self._predictor, X, map(self._sampler, self._seeds), context)
        judged = voters > 0
        if not judged.all():
            warn(f"{np.count_nonzero(~judged)} rows have no out-of-bag score. Use more trees.", UserWarning)
        truth, default_metric = self._keep_out_of_bag(scores, y)
        metric = self.oob_score if callable(self.oob_score) else default_metric
        self.oob_score_ = metric(truth[judged], self._from_scores(scores[judged])) if judged.any() else np.nan


class RandomForestClassifier(CartClassification, _Forest):
    """Average the class shares of many trees, each grown on its own draw of rows and, at each node, of columns.

    With `splitter="random"` and `bootstrap=False` these are extremely randomised trees.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    bootstrap : bool
        Whether each tree draws its rows, with replacement.
    max_samples : int, float or None
        How many it draws: a number, a share of the rows (of their total weight, if they have weights), or
        as many as there are.
    oob_score : bool or callable
        Whether to score each row by the trees that did not draw it: by accuracy, or by `metric(y, predicted)`.
    class_weight : dict, list of dicts, "balanced", "balanced_subsample" or None
        The last balances the classes within each tree's draw.
    warm_start : bool
        Whether `fit` adds trees to the fitted forest.
    n_jobs : int or None
        Threads; None is all cores. The forest does not depend on it.
    verbose : int
        Whether to say how many trees were grown.
    max_bins : int or None
        A column with more distinct values than this is split only between bins. None is 255, or 4,096 shared
        among up to 8 columns.

    The other parameters are those of `DecisionTreeClassifier`.

    Attributes
    ----------
    estimator_, estimators_, estimators_samples_
    oob_score_, oob_decision_function_
    classes_, n_classes_, n_outputs_, feature_importances_, n_features_in_, feature_names_in_

    References
    ----------
    L. Breiman, "Random forests", 2001. P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", 2006.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> forest = RandomForestClassifier(oob_score=True, random_state=0).fit(X, X[:, 0] * X[:, 1] > 0)
    >>> forest.predict([[1, 1], [1, -1]]).tolist(), forest.oob_score_ > 0.95
    ([True, False], True)
    """

    _tree_class, _balances_rows = DecisionTreeClassifier, False

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        splitter: str = "best",
        max_bins: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _fixed_class_weight(self) -> Any:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample":
            return None if self.bootstrap else "balanced"
        return self.class_weight

    def _weigh_sample(self, counts: Array, y: Array) -> Array:
        weights = counts
        if self.class_weight is not None and self._fixed_class_weight() is None:
            for codes in y.T:
                totals = np.bincount(codes, counts)
                weights = weights * (counts.sum() / np.count_nonzero(totals) / np.maximum(totals, 1))[codes]
        return weights

    def _keep_out_of_bag(self, scores: Array, y: Array) -> tuple[Array, Any]:
        """Store the scores, and return the true labels and the default metric."""
        if self.n_outputs_ == 1:
            self.oob_decision_function_ = scores
            return self.classes_[y[:, 0]], accuracy_score
        if (self._class_counts != 2).any():
            raise InputError("An out-of-bag score for several targets needs two classes in each.")
        self.oob_decision_function_ = np.stack(self._by_target(scores), axis=2)
        return np.column_stack(
            [classes[codes] for classes, codes in zip(self.classes_, y.T, strict=True)]
        ), accuracy_score


class RandomForestRegressor(CartRegression, _Forest):
    """Average the predictions of many regression trees, each grown on its own draw of rows.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}

    The other parameters, the attributes and the sources are those of `RandomForestClassifier`, less those
    about classes. The out-of-bag score is R², of the predictions in `oob_prediction_`.

    Examples
    --------
    >>> X = np.linspace(0, 3, 300).reshape(-1, 1)
    >>> RandomForestRegressor(random_state=0).fit(X, X[:, 0] ** 2).predict([[1], [2]]).round(1)
    array([1., 4.])
    """

    _tree_class = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: Any = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        splitter: str = "best",
        max_bins: int | None = None,
    ) -> None:
        store_parameters(locals())

    def _keep_out_of_bag(self, scores: Array, y: Array) -> tuple[Array, Any]:
        self.oob_prediction_ = self._from_scores(scores)
        return self._from_scores(y), r2_score
