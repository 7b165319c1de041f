"""AdaBoost over any weak learner that takes weights."""

import copy
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.sparse import well_formed
from eout.estimators.base import Estimator
from eout.estimators.checks import (
    check_integer,
    check_number,
    check_weights,
    context_for,
    draw_seed,
    encode_classes,
    members_use,
)
from eout.estimators.inputs import check_features, check_training_rows, require_loadable
from eout.estimators.trees.members import (
    ANY_CELLS,
    MemberSequence,
    check_member,
    seeded_clone,
    take_input_tags,
)
from eout.estimators.trees.stump import DecisionStump, rows_with_weight
from eout.estimators.trees.tree import DecisionTreeClassifier
from eout.learners.links import softmax
from eout.learners.trees.adaboost.rounds import boost, first_distribution, next_distribution
from eout.learners.trees.adaboost.sparse_stump import search_stumps
from eout.learners.trees.adaboost.stump import StumpSearch
from eout.learners.trees.adaboost.trees import BoostedVote, WeakTrees
from eout.learners.trees.binning.binned import MAX_BINS
from eout.learners.trees.binning.sparse import is_sparse
from eout.learners.trees.cart.grow import TreeSettings

GINI_STUMP = TreeSettings("gini", max_depth=1)


class AdaBoostClassifier(ClassifierMixin, MemberSequence, Estimator):
    """AdaBoost (Freund and Schapire, 1997), and for more than two classes SAMME (Zhu et al., 2009).

    Boosting ends early at a perfect hypothesis, which then decides alone, and at one that is no better
    than chance, which is left out.

    Parameters
    ----------
    estimator : classifier, optional
        The weak learner; its `fit` must take `sample_weight`. `DecisionStump()` gives the textbook
        algorithm. The default is scikit-learn's, `DecisionTreeClassifier(max_depth=1)`, which splits by Gini.
    n_estimators : int, default=50
        The most rounds.
    learning_rate : float, default=1.0
        Multiplies every vote.
    random_state : int or RandomState, optional
        Seeds the weak learner.
    n_jobs : int, optional
        Threads for eout's stumps and trees; all cores by default.

    Attributes
    ----------
    errors_, votes_, normalizers_ : arrays of shape (n_rounds,)
        Each round's weighted error e, its vote `(log((1 - e) / e) + log(n_classes - 1)) / 2`, and the sum Z
        of the weights after they are multiplied by `exp(+-vote)`.
    error_bounds_ : array of shape (n_rounds,)
        The running product of Z, which bounds the weighted training error after each round.
    estimator_errors_, estimator_weights_ : arrays of shape (n_estimators,)
        As in scikit-learn: the errors padded with 1, and twice the votes padded with 0.
    estimators_ : list
        The hypothesis of each round.
    estimator_, classes_, n_classes_, feature_importances_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> from eout import DecisionStump
    >>> X, y = [[1], [2], [3], [4], [5]], [1, 1, -1, -1, 1]
    >>> model = AdaBoostClassifier(DecisionStump(), n_estimators=3).fit(X, y)
    >>> model.errors_.round(3).tolist(), list(model.staged_score(X, y))
    ([0.2, 0.25, 0.167], [0.8, 0.8, 1.0])
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _template(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def __sklearn_tags__(self) -> Any:
        return take_input_tags(super().__sklearn_tags__(), self._template())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        n_rounds, template = (
            check_integer("n_estimators", self.n_estimators, 1),
            check_member(self._template()),
        )
        rate = check_number("learning_rate", self.learning_rate, 0, 1e6, above=True)
        own = type(template) is DecisionStump or (
            type(template) is DecisionTreeClassifier and not template.class_weight
        )
        if own:
            X, y = check_training_rows(self, X, y, sparse=True, finite="allow-nan")
        elif has_fit_parameter(template, "sample_weight"):
            require_loadable(self, X)
            X, y = validate_data(self, well_formed(X), y, allow_nd=True, **ANY_CELLS)
        else:
            raise InputError(
                f"AdaBoost cannot use {type(template).__name__}: its fit takes no sample_weight."
            )
        self.classes_, codes = encode_classes(y)
        self.estimator_, self.n_classes_, context = template, len(self.classes_), context_for(self.n_jobs)
        X, codes, weights = rows_with_weight(X, codes, check_weights(sample_weight, len(y)))
        learn = (self._own_learner if own else self._other_learner)(X, codes, context)
        with members_use(self.n_jobs):
            rounds = boost(learn, codes, weights, n_rounds, rate, context)
        if not rounds.hypotheses:
            raise InputError("The weak learner is no better than chance on these rows. Use a stronger one.")
        self.errors_, self.votes_, self.normalizers_ = rounds.errors, rounds.weights / 2, rounds.normalizers()
        with np.errstate(over="ignore"):
            self.error_bounds_ = np.cumprod(self.normalizers_)
        n_unused = n_rounds - len(rounds.errors)
        self.estimator_errors_ = np.append(rounds.errors, np.ones(n_unused))
        self.estimator_weights_ = np.append(rounds.weights, np.zeros(n_unused))
        # Our own hypotheses become estimators only on request, since making one takes as long as a small round.
        self._hypotheses, self._members = rounds.hypotheses, None if own else rounds.hypotheses
        self._vote = None
        if own:
            ballots = [hypothesis.ballot for hypothesis in rounds.hypotheses]
            self._vote = BoostedVote(ballots, self.votes_, self.n_classes_).predictor()
        return self

    def _own_learner(self, X: Any, codes: Array, context: Context) -> Callable[[Array], tuple[Any, Array]]:
        """Return a weak learner that sorts or bins the columns once, and keep a blank for its hypotheses."""
        self._blank = blank = clone(self.estimator_)
        if type(blank) is DecisionStump:
            return search_stumps(X, codes, self.n_classes_, context).fit
        blank.n_features_in_, blank.n_outputs_ = self.n_features_in_, 1
        blank._targets(self.classes_[:, None], None)
        settings, blank.random_state = blank._settings(len(codes)), draw_seed(self.random_state)
        if settings == GINI_STUMP and blank.max_bins is None and not is_sparse(X):
            search = StumpSearch(X, codes, self.n_classes_, context, gini=True)
            blank._saw_missing = search.has_missing
            return search.fit
        binned = blank._bin(X, None, MAX_BINS, context)
        blank._saw_missing = binned.has_missing
        return WeakTrees(binned, codes, self.n_classes_, settings, blank.random_state, context).learn

    def _other_learner(self, X: Any, codes: Array, context: Context) -> Callable[[Array], tuple[Any, Array]]:
        y, seeds = self.classes_[codes], itertools.count(draw_seed(self.random_state))

        def learn(distribution: Array) -> tuple[Any, Array]:
            member = seeded_clone(self.estimator_, next(seeds))
            member.fit(X, y, sample_weight=distribution.copy())
            return member, self._positions(member.predict(X), "The weak learner's predictions")

        return learn

    def _positions(self, labels: Any, source: str) -> Array:
        with suppress(TypeError):  # Labels of another type cannot even be compared.
            positions = np.searchsorted(self.classes_, labels).clip(max=self.n_classes_ - 1)
            if np.array_equal(self.classes_[positions], labels):
                return positions
        raise InputError(f"{source} hold labels that are not among the classes.")

    @property
    def estimators_(self) -> list[Any]:
        check_is_fitted(self, "votes_")
        if self._members is None:
            self._members = [self._as_estimator(*each) for each in enumerate(self._hypotheses)]
        return self._members

    def _as_estimator(self, position: int, hypothesis: Any) -> Any:
        member = copy.copy(self._blank)
        if type(member) is DecisionStump:
            return member._adopt(hypothesis, self.classes_, self.n_features_in_)
        member.random_state = (member.random_state + position) % 2**32  # Each round takes the next seed.
        return member._adopt(hypothesis.tree, hypothesis.statistics)

    @property
    def feature_importances_(self) -> Array:
        """The members' importances, averaged by their votes."""
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.average(importances, axis=0, weights=self.votes_)

    def _check_rows(self, X: Any) -> Any:
        check_is_fitted(self, "votes_")
        if self._vote is None:
            return validate_data(self, well_formed(X), reset=False, allow_nd=True, **ANY_CELLS)
        return check_features(self, X, sparse=True, finite="allow-nan")

    def _choices(self, X: Any) -> Iterator[Array]:
        """Yield the position of the class that each round gives to each checked row."""
        for member in self.estimators_:
            with members_use(self.n_jobs):
                labels = member.predict(X)
            yield self._positions(labels, "The weak learner's predictions")

    def _staged_shares(self, X: Any) -> Iterator[Array]:
        """Yield, after each round, the share of the vote that each class has for each row."""
        X = self._check_rows(X)
        totals, rows = np.zeros((X.shape[0], self.n_classes_)), np.arange(X.shape[0])
        for choices, vote, cast in zip(self._choices(X), self.votes_, self.votes_.cumsum(), strict=True):
            totals[rows, choices] += vote
            yield totals / cast

    def _shares(self, X: Any) -> Array:
        if (vote := vars(self).get("_vote")) is None:
            return deque(self._staged_shares(X), maxlen=1)[0]
        X = check_features(self, X, sparse=True, finite="allow-nan")
        shares = vote.scores(X, context_for(self.n_jobs)) / self.votes_.sum()
        return 0.5 + shares * [-0.5, 0.5] if self.n_classes_ == 2 else shares  # Two classes share one score.

    def _decision(self, shares: Array) -> Array:
        if self.n_classes_ == 2:
            return 2 * (shares[:, 1] - shares[:, 0])
        return (self.n_classes_ * shares - 1) / max(self.n_classes_ - 1, 1)

    def _probabilities(self, shares: Array) -> Array:
        return (
            shares
            if self.n_classes_ == 1
            else softmax(shares * (self.n_classes_ / (self.n_classes_ - 1) ** 2))
        )

    def predict(self, X: Any) -> Array:
        """Return the class with the largest vote."""
        winners = self._shares(X).argmax(axis=1)
        return self.classes_[winners]

    def decision_function(self, X: Any) -> Array:
        """Return the vote on scikit-learn's scale. For two classes it lies in [-2, 2]."""
        return self._decision(self._shares(X))

    def predict_proba(self, X: Any) -> Array:
        """Return scikit-learn's softmax of the vote's shares. It ranks rows well, but is not calibrated."""
        return self._probabilities(self._shares(X))

    def predict_log_proba(self, X: Any) -> Array:
        return np.log(self.predict_proba(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        return (self.classes_[shares.argmax(axis=1)] for shares in self._staged_shares(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        return map(self._decision, self._staged_shares(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        return map(self._probabilities, self._staged_shares(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        return (accuracy_score(y, labels, sample_weight=sample_weight) for labels in self.staged_predict(X))

    def margins(self, X: Any, y: Any) -> Array:
        """Return the true class's share of the vote minus the largest other share, from -1 to 1."""
        return self._margins(self._shares(X), y)

    def staged_margins(self, X: Any, y: Any) -> Iterator[Array]:
        return (self._margins(shares, y) for shares in self._staged_shares(X))

    def _margins(self, shares: Array, y: Any) -> Array:
        check_consistent_length(shares, y)
        is_true = self._positions(column_or_1d(y), "The targets")[:, None] == np.arange(self.n_classes_)
        return shares[is_true] - shares.max(axis=1, where=~is_true, initial=0)

    def distribution(self, X: Any, y: Any, after: int, sample_weight: Any = None) -> Array:
        """Return the weight of each training row `after` so many rounds: 0 gives the first round's weights."""
        X = self._check_rows(X)
        check_consistent_length(X, y)
        codes, weights = self._positions(column_or_1d(y), "The targets"), check_weights(sample_weight, len(y))
        weights = np.ones(len(codes)) if weights is None else weights
        shares = first_distribution(weights)
        votes = self.votes_[: check_integer("after", after, 0, len(self.votes_))]
        for vote, choices in zip(votes, self._choices(X), strict=False):
            shares = next_distribution(shares, choices != codes, 2 * vote, weights > 0)
        return shares
