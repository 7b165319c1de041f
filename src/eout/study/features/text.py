"""Features of whole texts: TF-IDF of n-grams, and for the trees a line's scores of them, fitted inside a fold."""

from collections.abc import Callable

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.least_squares.solve import solve_ridge
from eout.model.encoder import Encoder, Ngrams, NgramScores, Words
from eout.model.ngrams import count_ngrams
from eout.model.texts import texts_of
from eout.study.data.problem import LARGE_ROWS, Problem
from eout.study.data.schema import LEAST_NGRAM_ROWS
from eout.study.features.linear import linear_encoder
from eout.study.features.summary import shared
from eout.study.features.target_encoding import INNER_FOLDS, inner_folds

MOST_NGRAMS = 100_000
MOST_WEIGHTS = 1_500_000  # Over all the classes.
WORD_WEIGHT = 1.5  # Against 1 for a run of characters, of which a text has many more.
# For words, then for runs of characters: how many characters are read of one text, and of all together.
LONGEST_TEXT = 20_000, 2000
MOST_CHARACTERS = 40_000_000, 3_000_000
SHORT_TEXT = 40  # Characters. The word flags hold nearly all that so short a text says,
FEW_ROWS = 2000  # unless there are rows enough to learn rarer words.
SCORE_PENALTY = 1.0
SCORE_TOLERANCE = 0.03


def is_all_text(problem: Problem) -> bool:
    return texts_of(problem.inputs.words).shape[1] == len(problem.schema.columns) > 0


def has_much_text(problem: Problem) -> bool:
    """Say whether n-grams are likely to repay their time."""
    texts = texts_of(problem.inputs.words)
    if not texts.size:
        return False
    lacks_flags = len({source.column for source in problem.schema.words}) < texts.shape[1]
    is_long = len(texts) >= FEW_ROWS or sum(map(len, texts.flat)) >= SHORT_TEXT * len(texts)
    return is_long or lacks_flags or is_all_text(problem)


def ngram_encoder(problem: Problem, context: Context) -> Encoder:
    """The linear features, with n-grams in place of the word flags."""
    plain = (term for term in shared(linear_encoder, problem, context).terms if not isinstance(term, Words))
    return Encoder((*plain, shared(common_ngrams, problem, context)))


def common_ngrams(problem: Problem, context: Context) -> Ngrams:
    """Return the n-grams that recur, weighted by their rarity. The targets play no part."""
    texts = texts_of(problem.inputs.words)[:: len(problem) // (2 * LARGE_ROWS) + 1]
    lengths = np.fromiter(map(len, texts.flat), np.int64)
    limits = np.array([_limit(lengths, *most) for most in zip(LONGEST_TEXT, MOST_CHARACTERS, strict=True)])
    most = min(MOST_NGRAMS, MOST_WEIGHTS // max(1, problem.n_classes)) // texts.shape[1]
    hashes, weights = [], []
    for cells in texts.T:
        context.check()
        every = np.concatenate([counts.hashes for counts in count_ngrams(cells, *limits)])
        distinct, n_rows = np.unique(every, return_counts=True)
        recurring = np.flatnonzero(n_rows >= LEAST_NGRAM_ROWS)
        importance = np.where(distinct[recurring] % 2, WORD_WEIGHT, 1.0)
        kept = np.sort(np.argsort(-n_rows[recurring] * importance, kind="stable")[:most])
        hashes.append(distinct[recurring[kept]])
        weights.append(importance[kept] * np.sqrt(1 + np.log(len(cells) / n_rows[recurring[kept]])))
    return Ngrams(
        np.arange(len(hashes), dtype=np.int64),
        np.array(list(map(len, hashes)), dtype=np.int64),
        limits,
        np.concatenate(hashes),
        np.concatenate(weights).astype(np.float32),
    )


def _limit(lengths: Array, longest: int, total: int) -> int:
    """Return how much of each text can be read, if all together may have `total` characters."""
    n_longer = len(lengths) - np.bincount(lengths.clip(max=longest), minlength=longest).cumsum()[:longest]
    return max(1, int(n_longer.cumsum().searchsorted(total, "right")))


def text_scores(
    problem: Problem, analysis: Array, context: Context
) -> tuple[NgramScores, Callable[[Array | slice], Array]]:
    """Return ridge fits of the target to the analysis rows' texts, and what gives any rows' scores.

    An analysis row is scored by a fit without its own unit, or the trees would learn its target from that.
    The other rows get the mean of those fits.
    """
    ngrams, part = shared(common_ngrams, problem, context), inner_folds(problem, analysis, problem.seed)

    def features_of(rows: Array | slice) -> Array:
        if problem.is_large:
            return ngrams.features(problem.inputs.take(rows))
        return problem.shared.get(Ngrams, lambda: ngrams.features(problem.inputs))[rows]

    fitted = analysis[:: len(analysis) // LARGE_ROWS + 1]
    X, y, weights = features_of(fitted).astype(np.float64), problem.y[fitted], problem.weights[fitted]
    targets = np.column_stack(list(problem.task.centred_targets(y, weights)))
    coefs = np.zeros((INNER_FOLDS + 1, ngrams.width, targets.shape[1]), dtype=np.float32)
    for held in range(INNER_FOLDS):
        context.check()
        others = weights * (part[fitted] != held)
        if others.any() and ngrams.width:
            rows = Rows(X, targets, others)
            coefs[held] = solve_ridge(rows, SCORE_PENALTY, True, context, tol=SCORE_TOLERANCE).coef.T
    coefs[-1] = coefs[:-1].mean(axis=0)

    def scores_of(rows: Array | slice) -> Array:
        X, parts = features_of(rows), part[rows]
        scores = np.empty((len(parts), targets.shape[1]))
        for held, coef in enumerate(coefs):
            scores[parts == held] = X[parts == held] @ coef
        return scores

    return NgramScores(**vars(ngrams), coef=coefs[-1].copy()), scores_of
