"""Logistic regression with its penalty chosen by cross-validation."""

import copy
import dataclasses
import inspect
from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Block, Rows
from eout.core.threads import map_tasks, serial_blas
from eout.estimators.checks import check_choice, check_integer, check_number, context_for, warn_deprecated
from eout.estimators.linear.classes import LogisticModel, labelled_rows, weighted_rows
from eout.estimators.linear.fitting import naming_bad_cells, split_rows
from eout.estimators.linear.logistic import L1_RATIO_OF, LogisticRegression, fits_of, settings_of, warn_about
from eout.learners.linear.logistic.logloss import gradients_of, pieces
from eout.learners.linear.logistic.quasi_newton import StopReason
from eout.learners.linear.logistic.solve import LogisticSettings
from eout.learners.linear.predictor import LinearPredictor

BY_ACCURACY = (None, "warn", "accuracy")
FOLD_SLACK = 100  # A fold is only scored, which takes fewer digits than the final weights.


class _Path(NamedTuple):
    """One fold's results for each C."""

    thetas: Array  # Cs x outputs x (features + 1)
    scores: Array
    n_iter: list[int]
    endings: list[StopReason]


class LogisticRegressionCV(LogisticModel):
    """`LogisticRegression` with C, and `l1_ratio` if several are given, chosen by cross-validation.

    Each fold walks from the strongest penalty to the weakest, and keeps its Hessian while that serves.
    Source: Friedman, Hastie and Tibshirani (2010), Regularization Paths for Generalized Linear Models.

    Parameters
    ----------
    Cs : int or sequence of float
        The values of C, or how many to spread from 1e-4 to 1e4.
    l1_ratios : sequence of float
        By default only 0.
    cv : int, splitter or iterable
        By default five stratified folds.
    scoring : str or callable
        By default accuracy.
    refit : bool
        Whether to fit all rows with the best C, or to average each fold's best weights.
    use_legacy_attributes : bool
        As in scikit-learn 1.9: unless False, `scores_` and `coefs_paths_` are dicts by class.

    The other parameters are those of `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_, Cs_, l1_ratios_, scores_, coefs_paths_, classes_, coef_, intercept_, n_iter_
        As in scikit-learn.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> model = LogisticRegressionCV(Cs=[0.001, 10], use_legacy_attributes=False)
    >>> model.fit(*load_iris(return_X_y=True)).C_
    10.0
    """

    # The weights are the scorer's to ask for. Otherwise they could be routed here and then dropped.
    __metadata_request__score: ClassVar = {"sample_weight": UNUSED}

    def __init__(
        self,
        *,
        Cs: int | Sequence[float] = 10,
        l1_ratios: Any = "warn",
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = "warn",
        solver: str = "lbfgs",
        tol: float = 1e-4,
        max_iter: int = 100,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | str = "warn",
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose and fit. With metadata routing on, `params` go to the splitter and the scorer."""
        self.Cs_, ratios = self._grid()
        self._warn_of_spellings(has_ratios=ratios is not None)
        settings = [
            settings_of(self, L1_RATIO_OF.get(self.penalty, ratio or 0.0)) for ratio in ratios or [0.0]
        ]
        classes, plain = labelled_rows(self, X, y, sample_weight)
        rows, context = weighted_rows(self, classes, plain), context_for(self.n_jobs)
        for_split, for_score = self._route("fit", plain.weights, params)
        labels, self.classes_ = classes[rows.y], classes
        folds = split_rows(check_cv(self.cv, labels, classifier=True), plain, labels, for_split)

        def walk(task: tuple[Any, LogisticSettings]) -> _Path:
            return self._walk(rows, *task, for_score, context)

        with naming_bad_cells(self, rows), serial_blas():
            paths = map_tasks(walk, [(fold, each) for fold in folds for each in settings], context)
            grid = len(folds), len(settings), len(self.Cs_)
            thetas = np.reshape([path.thetas for path in paths], (*grid, *paths[0].thetas.shape[1:]))
            scores = np.reshape([path.scores for path in paths], grid)
            # Of equal scores, the earliest C wins, and then the earliest ratio.
            judged = np.broadcast_to(scores.sum(axis=0), grid) if self.refit else scores
            best = np.nan_to_num(judged, nan=-np.inf).swapaxes(1, 2).reshape(len(folds), -1).argmax(axis=1)
            at_C, at_ratio = np.divmod(best, len(settings))
            theta = thetas[np.arange(len(folds)), at_ratio, at_C].mean(axis=0)
            model, endings = (
                LinearPredictor(theta[:, :-1], theta[:, -1]),
                [e for p in paths for e in p.endings],
            )
            if self.refit:
                at_C, at_ratio = at_C[:1], at_ratio[:1]
                fit = next(
                    fits_of(
                        self,
                        rows,
                        len(classes),
                        list(1 / self.Cs_[at_C]),
                        settings[at_ratio[0]],
                        context,
                        model,
                    )
                )
                model, endings = fit.predictor, [*endings, fit.ending]
        self.coef_, self.intercept_ = model.coef.copy(), model.intercept.copy()
        self.C_: Any = float(self.Cs_[at_C].mean())
        self.l1_ratio_: Any = float(np.mean([settings[i].l1_ratio for i in at_ratio]))
        self.l1_ratios_ = np.array(ratios, ndmin=1)
        self.scores_: Any = scores
        self.coefs_paths_: Any = thetas if self.fit_intercept else thetas[..., :-1]
        self.n_iter_ = np.reshape([path.n_iter for path in paths], grid).astype(np.int32)
        if self.use_legacy_attributes:
            self._use_legacy_shapes(has_ratios=ratios is not None)
        warn_about(endings)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, **score_params: Any) -> float:
        """Return the score that `scoring` names."""
        return self._get_scorer()(self, X, y, **self._route("score", sample_weight, score_params)[1])

    def get_metadata_routing(self) -> Any:
        to_scorer = MethodMapping().add(caller="score", callee="score").add(caller="fit", callee="score")
        router = MetadataRouter(owner=self).add_self_request(self)
        router.add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        return router.add(scorer=self._get_scorer(), method_mapping=to_scorer)

    def _route(
        self, method: str, weights: Any, params: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the arguments for the splitter and those for the scorer."""
        given = {} if weights is None else {"sample_weight": weights}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, method, **given, **params)
            return routed.splitter.get("split", {}), routed.scorer.score
        if params:
            raise InputError(f"Passing {', '.join(params)} to {method} needs enable_metadata_routing=True.")
        return {}, given

    def _get_scorer(self) -> Any:
        return get_scorer("accuracy" if self.scoring in BY_ACCURACY else self.scoring)

    def _warn_of_spellings(self, has_ratios: bool) -> None:
        if self.penalty != "deprecated":
            warn_deprecated("penalty", "Use l1_ratios=[0] for 'l2' and l1_ratios=[1] for 'l1'.")
        changing = {
            "l1_ratios=[0]": not has_ratios,
            "scoring='accuracy'": self.scoring == "warn",
            "use_legacy_attributes=True": self.use_legacy_attributes == "warn",
        }
        if wanted := [setting for setting, is_unset in changing.items() if is_unset]:
            warn_deprecated(
                "Relying on defaults that will change", f"To keep this model, give {', '.join(wanted)}."
            )

    def _grid(self) -> tuple[Array, list[float] | None]:
        check_choice("penalty", self.penalty, ("deprecated", "l1", "l2", "elasticnet"))
        if isinstance(self.Cs, Integral):
            Cs = np.logspace(-4, 4, check_integer("Cs", self.Cs, 1))
        else:
            Cs = np.array([check_number("Each of Cs", C, 1e-300) for C in np.ravel(self.Cs)])
        is_unset = self.l1_ratios is None or (isinstance(self.l1_ratios, str) and self.l1_ratios == "warn")
        ratios = (
            None
            if is_unset
            else [check_number("Each of l1_ratios", r, 0, 1) for r in np.ravel(self.l1_ratios)]
        )
        if not len(Cs) or ratios == [] or (is_unset and self.penalty == "elasticnet"):
            raise InputError("Cs must hold at least one value, and so must l1_ratios if it is used.")
        return Cs, ratios

    def _walk(
        self, rows: Rows, fold: Any, settings: LogisticSettings, for_score: dict[str, Any], context: Context
    ) -> _Path:
        (train, test), order = fold, np.argsort(self.Cs_, kind="stable")
        settings = dataclasses.replace(settings, tolerance=FOLD_SLACK * settings.tolerance)
        walked = list(
            fits_of(self, rows.take(train), len(self.classes_), list(1 / self.Cs_[order]), settings, context)
        )
        fits = [walked[position] for position in np.argsort(order)]
        thetas = np.array([np.column_stack([fit.predictor.coef, fit.predictor.intercept]) for fit in fits])
        if self.scoring in (*BY_ACCURACY, "neg_log_loss") and set(for_score) <= {"sample_weight"}:
            held_out = dataclasses.replace(rows, weights=for_score.get("sample_weight")).take(test)
            sums, weight = held_out.reduce(_score_block, thetas, self.scoring in BY_ACCURACY, context=context)
            scores = sums / weight
        else:
            scores = self._call_scorer(rows, test, thetas, for_score)
        return _Path(thetas, scores, [fit.n_iter for fit in fits], [fit.ending for fit in fits])

    def _call_scorer(self, rows: Rows, test: Array, thetas: Array, for_score: dict[str, Any]) -> Array:
        scorer, model, scores = self._get_scorer(), LogisticRegression(), []
        accepted = inspect.signature(scorer._score_func).parameters if hasattr(scorer, "_score_func") else ()
        if "labels" in accepted:  # A fold may lack a class.
            positive = (
                {"pos_label": self.classes_[1]} if "pos_label" in accepted and len(self.classes_) == 2 else {}
            )
            scorer = copy.copy(scorer)
            scorer._kwargs = {"labels": self.classes_, **positive, **scorer._kwargs}
        params = {
            name: np.asarray(value)[test] if np.shape(value)[:1] == (len(rows),) else value
            for name, value in for_score.items()
        }
        X, y = rows.X[test], self.classes_[rows.y[test]]
        model.classes_, model.n_features_in_ = self.classes_, rows.n_features
        for C, theta in zip(self.Cs_, thetas, strict=True):
            model.C, model.coef_, model.intercept_ = C, theta[:, :-1], theta[:, -1]
            scores.append(scorer(model, X, y, **params))
        return np.array(scores)

    def _use_legacy_shapes(self, has_ratios: bool) -> None:
        def legacy(values: Array) -> Array:
            return values.swapaxes(1, 2) if has_ratios else values[:, 0]

        keys = self.classes_[-len(self.coef_) :]
        self.scores_ = {key: legacy(self.scores_).copy() for key in keys}
        self.coefs_paths_ = {key: legacy(self.coefs_paths_[:, :, :, k]) for k, key in enumerate(keys)}
        self.n_iter_ = legacy(self.n_iter_)[None]
        self.C_ = np.full(len(keys), self.C_)
        self.l1_ratio_ = np.full(len(keys), self.l1_ratio_ if has_ratios or not self.refit else None)


def _score_block(block: Block, thetas: Array, by_accuracy: bool) -> tuple[Array, float]:
    """Return each model's weighted count of right answers, or its negated log loss, and the total weight."""
    weights = np.ones(len(block.y)) if block.weights is None else block.weights
    sums, (n_models, n_outputs, width) = np.zeros(len(thetas)), thetas.shape
    flat = thetas.reshape(-1, width)
    for start, X, y, _ in pieces(block._replace(start=0), max(width, len(flat))):
        part = as_input(weights[start : start + len(y)])
        if by_accuracy:
            scores = (X @ flat[:, :-1].T + flat[:, -1]).reshape(len(y), n_models, n_outputs)
            sums += part @ ((scores[:, :, 0] > 0 if n_outputs == 1 else scores.argmax(axis=2)) == y[:, None])
        else:
            y = as_input(y, np.int64)
            sums -= [gradients_of(X, y, part, theta.T.copy())[0] for theta in thetas]
    return sums, float(weights.sum())
