"""Bagging over any estimator."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import r2_score
from sklearn.utils import column_or_1d
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.sparse import well_formed
from eout.core.threads import map_tasks, serial_blas
from eout.estimators.base import Estimator
from eout.estimators.checks import (
    check_choice,
    check_integer,
    check_number,
    check_weights,
    context_for,
    draw_seed,
    encode_classes,
    members_use,
    warn,
)
from eout.estimators.inputs import check_features, require_loadable
from eout.estimators.trees.members import (
    ANY_CELLS,
    MemberSequence,
    check_member,
    seeded_clone,
    take_input_tags,
)
from eout.estimators.trees.samples import Sample, Sampling
from eout.estimators.trees.tree import DecisionTreeClassifier, DecisionTreeRegressor
from eout.learners.trees.cart.forest import THREAD_CELLS, tree_seeds
from eout.learners.trees.flat import Trees
from eout.learners.trees.predict.predictor import TreePredictor


class _Bagging(MemberSequence, Estimator):
    _tree: type

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool | str = True,
        bootstrap_features: bool = False,
        oob_score: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.max_samples = max_samples
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.bootstrap_features = bootstrap_features
        self.oob_score = oob_score
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _template(self) -> Any:
        return self._tree() if self.estimator is None else self.estimator

    def __sklearn_tags__(self) -> Any:
        return take_input_tags(super().__sklearn_tags__(), self._template())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        for name in "bootstrap_features", "oob_score", "warm_start":
            check_choice(name, getattr(self, name), [False, True])
        n_members, template = (
            check_integer("n_estimators", self.n_estimators, 1),
            check_member(self._template()),
        )
        n_kept = len(getattr(self, "estimators_", [])) if self.warm_start else 0
        require_loadable(self, X)
        X, y = validate_data(
            self,
            well_formed(X),
            well_formed(y),
            reset=not n_kept,
            multi_output=not is_classifier(self),
            **ANY_CELLS,
        )
        self._check_growth(n_kept, n_members)
        y = self._encode(y, n_kept > 0)
        sampling = self._sampling(len(y), X.shape[1], check_weights(sample_weight, len(y)), template)
        seeds = tree_seeds(draw_seed(self.random_state), n_members)
        self._max_samples, samples = sampling.n_drawn, sampling.plan(seeds)[n_kept:]
        self.estimator_ = template
        members = self._map(lambda sample: self._fit_member(sample, X, y), samples, X.size)
        self._samples: list[Sample] = (self._samples if n_kept else []) + samples
        self.estimators_: list[Any] = (self.estimators_ if n_kept else []) + members
        self.estimators_features_ = [sample.features() for sample in self._samples]
        self._forest = self._join_trees()
        for name in [name for name in vars(self) if name.startswith("oob_") and name.endswith("_")]:
            delattr(self, name)
        if self.oob_score:
            with members_use(self.n_jobs):
                self._score_out_of_bag(X, y)
        return self

    def _check_growth(self, n_kept: int, n_members: int) -> None:
        if self.warm_start and (self.oob_score or self.bootstrap == "disjoint"):
            raise InputError("warm_start cannot be used with oob_score or with disjoint subsets.")
        if n_members < n_kept:
            raise InputError(f"With warm_start, n_estimators must be at least the {n_kept} already fitted.")
        if n_members == n_kept:
            warn("With warm_start, nothing is fitted unless n_estimators grows.")

    def _sampling(self, n_rows: int, n_features: int, weights: Array | None, template: Any) -> Sampling:
        check_choice("bootstrap", self.bootstrap, [True, False, "disjoint"])
        replace = self.bootstrap != "disjoint" and bool(self.bootstrap)
        if weights is not None and not replace and not has_fit_parameter(template, "sample_weight"):
            raise InputError("This estimator takes no sample_weight, so weights need bootstrap=True.")
        if weights is not None and not self.bootstrap:
            warn(
                "With bootstrap=False, sample_weight goes to the members. In scikit-learn it steers the draw."
            )
        n_live = n_rows if weights is None else int(np.count_nonzero(weights))
        n_drawn = n_rows if replace else n_live
        if self.max_samples is not None:
            # Weights count as repeated rows, but small ones must not shrink the sample to nothing.
            whole = max(weights.sum(), n_rows) if replace and weights is not None else n_drawn
            n_drawn = _count("max_samples", self.max_samples, whole, np.inf if replace else n_live)
        if self.bootstrap == "disjoint" and self.n_estimators * (n_drawn if self.max_samples else 1) > n_live:
            raise InputError(
                f"{n_live:,} rows are too few for {self.n_estimators:,} disjoint subsets of this size."
            )
        if self.oob_score and not self.bootstrap and n_drawn == n_live:
            raise InputError(
                "oob_score needs rows that are left out: set bootstrap=True, or lower max_samples."
            )
        n_columns = _count("max_features", self.max_features, n_features, n_features)
        disjoint = self.bootstrap == "disjoint"
        return Sampling(
            n_rows, n_drawn, weights, replace, disjoint, n_features, n_columns, self.bootstrap_features
        )

    def _map(self, function: Callable[[Any], Any], items: list[Any], n_cells: int) -> list[Any]:
        """Use threads for our own estimators. Others may not be safe on threads, so joblib runs them."""
        if type(self.estimator_).__module__.startswith("eout."):
            context = context_for(1 if n_cells < THREAD_CELLS else self.n_jobs)
            with serial_blas():
                return map_tasks(members_use(self.n_jobs)(function), items, context)
        return Parallel(self.n_jobs, verbose=self.verbose)(map(delayed(function), items))

    def _fit_member(self, sample: Sample, X: Any, y: Array) -> Any:
        member, X = seeded_clone(self.estimator_, sample.seed), _columns(X, sample.features())
        if not has_fit_parameter(member, "sample_weight"):
            rows = sample.rows()
            member.fit(X[rows], y[rows])
            return member
        weights = sample.weights()
        rows = np.flatnonzero(weights)
        # A member that saw no row of some class would score fewer classes than the others.
        if not is_classifier(self) or np.bincount(y[rows], minlength=self.n_classes_).all():
            X, y, weights = X[rows], y[rows], weights[rows]
        member.fit(X, y, sample_weight=weights)
        return member

    def _join_trees(self) -> TreePredictor | None:
        """Return one predictor for all the members, if they are our trees."""
        if any(type(member) is not self._tree for member in self.estimators_):
            return None
        parts = []
        for member, features in zip(self.estimators_, self.estimators_features_, strict=True):
            trees = member._predictor.trees
            nodes = trees.nodes.copy()
            nodes["feature"] = features[nodes["feature"]]
            parts.append(trees._replace(nodes=nodes))
        return TreePredictor(Trees.join(parts), np.zeros(member._predictor.n_outputs), len(parts))

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each member was fitted to, with repeats."""
        return [sample.rows() for sample in self._samples]

    def _mean(self, X: Any, output: Callable[[Any, Any], Array]) -> Array:
        check_is_fitted(self, "estimators_")
        X = validate_data(self, well_formed(X), reset=False, **ANY_CELLS)
        total: Any = 0.0
        for member, features in zip(self.estimators_, self.estimators_features_, strict=True):
            with members_use(self.n_jobs):
                total = total + output(member, _columns(X, features))
        return total / len(self.estimators_)

    def get_metadata_routing(self) -> MetadataRouter:
        """Let metadata reach the method with which the members predict."""
        mapping = MethodMapping()
        for caller in (
            ("predict", "predict_proba", "predict_log_proba") if is_classifier(self) else ("predict",)
        ):
            mapping.add(caller=caller, callee=self._member_method())
        router = MetadataRouter(owner=self).add_self_request(self)
        return router.add(estimator=self._template(), method_mapping=mapping)

    def _member_method(self) -> str:
        return (
            "predict_proba"
            if is_classifier(self) and hasattr(self._template(), "predict_proba")
            else "predict"
        )

    def _mean_output(self, X: Any, caller: str, params: dict[str, Any]) -> Array:
        if params:
            if not get_config()["enable_metadata_routing"]:
                raise InputError(
                    f"Passing {', '.join(params)} to {caller} needs enable_metadata_routing=True."
                )
            params = process_routing(self, caller, **params).estimator[self._member_method()]
        if (forest := vars(self).get("_forest")) is None:
            return self._mean(X, partial(self._output, **params))
        X = check_features(self, X, sparse=True, finite="allow-nan")
        return forest.scores(X, context_for(self.n_jobs))

    def _score_out_of_bag(self, X: Any, y: Array) -> None:
        totals = np.zeros((len(y), self.n_classes_ if is_classifier(self) else y[0].size))
        counts = np.zeros(len(y))
        for member, sample in zip(self.estimators_, self._samples, strict=True):
            if len(rows := np.flatnonzero(sample.weights() == 0)):
                totals[rows] += self._output(member, _columns(X[rows], sample.features()))
                counts[rows] += 1
        seen = counts > 0
        if not seen.all():
            warn(f"{np.sum(~seen):,} rows were in every sample, so oob_score_ leaves them out.")
        self._keep_out_of_bag(totals / np.where(seen, counts, np.nan)[:, None], y, seen)


class BaggingClassifier(ClassifierMixin, _Bagging):
    """The mean of classifiers fitted to random samples of the rows (Breiman, 1996).

    Members' probabilities are averaged, or their votes if they have none.

    Parameters
    ----------
    estimator : estimator, optional
        Any classifier. By default, a `DecisionTreeClassifier`.
    n_estimators : int, default=10
    max_samples, max_features : int or float
        How many rows and columns each member gets: a count or a share. By default, as many as there are.
    bootstrap : True, False or "disjoint", default=True
        Draw rows with replacement, draw them without, or deal them into subsets that share no row.
    bootstrap_features : bool, default=False
        Draw columns with replacement.
    oob_score : bool, default=False
        Score each row by the members that did not see it.
    warm_start : bool, default=False
        Keep the members of the last fit, and add to them.
    n_jobs : int, optional
        eout's estimators are fitted on threads, by default on all cores. Others go to joblib.
    random_state : int or RandomState, optional
    verbose : int, default=0
        Passed to joblib.

    Attributes
    ----------
    estimators_, estimators_samples_, estimators_features_ : lists
        The members, which predict positions in `classes_`, and the rows and columns of each.
    oob_score_, oob_decision_function_
        The out-of-bag accuracy and probabilities, which are NaN for a row that every member saw.
    estimator_, classes_, n_classes_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> X = np.arange(40.0)[:, None]
    >>> model = BaggingClassifier(n_estimators=50, oob_score=True, random_state=0).fit(X, X[:, 0] >= 20)
    >>> model.predict([[3], [35]]).tolist(), model.oob_score_ > 0.9
    ([False, True], True)
    """

    _tree = DecisionTreeClassifier

    def _encode(self, y: Array, continuing: bool) -> Array:
        classes, codes = encode_classes(y)
        if continuing and not np.array_equal(classes, self.classes_):
            raise InputError("With warm_start, the classes must be those of the earlier fit.")
        self.classes_: Array = classes
        self.n_classes_ = len(classes)
        return codes

    def _output(self, member: Any, X: Any, **params: Any) -> Array:
        shares = np.zeros((X.shape[0], self.n_classes_))
        if hasattr(member, "predict_proba"):
            shares[:, member.classes_] = member.predict_proba(X, **params)
        else:
            shares[np.arange(len(shares)), member.predict(X, **params)] = 1
        return shares

    def _keep_out_of_bag(self, means: Array, y: Array, seen: Array) -> None:
        self.oob_decision_function_ = means
        self.oob_score_ = float(np.mean(means[seen].argmax(axis=1) == y[seen])) if seen.any() else np.nan

    def predict(self, X: Any, **params: Any) -> Array:
        likeliest = self._mean_output(X, "predict", params).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any, **params: Any) -> Array:
        return self._mean_output(X, "predict_proba", params)

    def predict_log_proba(self, X: Any, **params: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self._mean_output(X, "predict_log_proba", params))

    @available_if(lambda self: hasattr(self._template(), "decision_function"))
    def decision_function(self, X: Any) -> Array:
        """Return the mean of the members' decision functions."""

        def decide(member: Any, rows: Any) -> Array:
            if len(member.classes_) != self.n_classes_:
                raise InputError("A member saw only some of the classes, so use predict_proba instead.")
            return member.decision_function(rows)

        return self._mean(X, decide)


class BaggingRegressor(RegressorMixin, _Bagging):
    """The mean of regressors fitted to random samples of the rows (Breiman, 1996).

    Parameters
    ----------
    estimator : estimator, optional
        Any regressor, such as a pipeline that fits a polynomial. By default, a `DecisionTreeRegressor`.
    n_estimators, max_samples, max_features, bootstrap, bootstrap_features, oob_score, warm_start
        As in `BaggingClassifier`.
    n_jobs, random_state, verbose
        As in `BaggingClassifier`.

    Attributes
    ----------
    oob_score_, oob_prediction_
        The out-of-bag R^2 and predictions, which are NaN for a row that every member saw.
    estimator_, estimators_, estimators_samples_, estimators_features_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> X = np.linspace(0, 1, 100)[:, None]
    >>> model = BaggingRegressor(n_estimators=5, bootstrap="disjoint", random_state=0).fit(X, X[:, 0])
    >>> [len(rows) for rows in model.estimators_samples_], model.score(X, X[:, 0]) > 0.99
    ([20, 20, 20, 20, 20], True)
    """

    _tree = DecisionTreeRegressor

    def _encode(self, y: Array, continuing: bool) -> Array:
        return np.asarray(column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y, dtype=np.float64)

    def _output(self, member: Any, X: Any, **params: Any) -> Array:
        return np.reshape(member.predict(X, **params), (X.shape[0], -1))

    def _keep_out_of_bag(self, means: Array, y: Array, seen: Array) -> None:
        self.oob_prediction_ = means.reshape(y.shape)
        self.oob_score_ = r2_score(y[seen], self.oob_prediction_[seen]) if seen.any() else np.nan

    def predict(self, X: Any, **params: Any) -> Array:
        means = self._mean_output(X, "predict", params)
        return means[:, 0] if means.shape[1] == 1 else means


def _count(name: str, value: Any, whole: float, most: float) -> int:
    """Return a count as it is, or a share of `whole` as a count."""
    if isinstance(value, Integral):
        return check_integer(name, value, 1, most)
    return max(1, int(check_number(name, value, 0, 1, above=True) * whole))


def _columns(X: Any, features: Array) -> Any:
    return X if np.array_equal(features, np.arange(X.shape[1])) else X[:, features]
