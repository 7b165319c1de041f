"""What moves a prediction: each column's share of the way to it from one base value.

Shapley values are taken of the members' scores, and carried through the links and the pool by the slopes of the
straight line from the base to the row.
"""

from functools import cache, partial

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import run_blocks, serial_blas
from eout.learners.links import softmax
from eout.model.ensemble import Ensemble
from eout.model.forecaster import Forecaster
from eout.model.inputs import Inputs, Schema
from eout.model.member import Features
from eout.model.profile import Profile
from eout.model.shapley import BACKGROUND_ROWS, FEW_DONORS, Owners, Sampled, adding_up, method_for
from eout.model.texts import texts_of, with_texts
from eout.tasks.link import Link

BASE = "(base)"
CHUNK_CELLS = 2**22
BLOCK_ROWS = 1024
PATH_POINTS = 8


class Explainer:
    """Holds what the contributions of all rows share.

    A part that would have to sample more than `most_sampled` columns leaves its credit to the other parts' columns.
    """

    def __init__(
        self, schema: Schema, ensemble: Ensemble, profile: Profile, most_sampled: float = np.inf
    ) -> None:
        self.ensemble, self.owners = ensemble, Owners(schema)
        background = cache(partial(profile.background, schema))
        self.whole = None
        if isinstance(ensemble, Forecaster):  # Its members do not read the columns.
            self.whole = Sampled(ensemble.predict, self.owners, background, np.arange(len(schema.columns)))
            return
        self.parts = [
            [(part.weight, method_for(part, self.owners, background)) for part in member.parts]
            for member in ensemble.members
        ]
        self.bases = [np.sum([[w * method.base] for w, method in parts], axis=0) for parts in self.parts]
        for parts in self.parts:
            parts[:] = [(w, m) for w, m in parts if m.n_sampled <= most_sampled]
        if ensemble.exposure is not None:
            self.exposure = np.nanmean(background(BACKGROUND_ROWS).numbers[:, ensemble.exposure])

    def explain(self, inputs: Inputs, labels: Array | None, context: Context) -> Array:
        """Return rows x (columns, then the base), adding up to the value or to the probability of each label."""
        width = max(self.ensemble.task.n_classes, sum(matrix.shape[1] for matrix in inputs), 1)
        block_rows = max(1, min(BLOCK_ROWS, CHUNK_CELLS // 4 // width))
        inner = context if len(inputs.numbers) <= block_rows else context.serial()

        def explain_block(start: int, stop: int) -> Array:
            features = Features(self.ensemble.as_read(inputs.take(slice(start, stop))), inner)
            return np.column_stack(self._block(features, None if labels is None else labels[start:stop]))

        with serial_blas():
            blocks = run_blocks(explain_block, len(inputs.numbers), block_rows=block_rows, context=context)
        return np.concatenate([np.empty((0, self.owners.n_columns + 1)), *blocks])

    def _block(self, features: Features, labels: Array | None) -> tuple[Array, Array]:
        ensemble, ones = self.ensemble, np.ones(len(features.inputs.numbers))
        if self.whole:
            return self.whole.contributions(features, ones[:, None]), self.whole.base * ones
        links, scores = [m.link for m in ensemble.members], [m.scores(features) for m in ensemble.members]
        start, end = (
            ensemble.task.pool(ensemble.weights, map(Link.apply, links, side))
            for side in (self.bases, scores)
        )
        towards = ones[:, None] if labels is None else _log_odds_slopes(start, end, labels)
        pushes = np.zeros((len(ones), self.owners.n_columns))
        for weight, link, parts, base, own in zip(
            ensemble.weights, links, self.parts, self.bases, scores, strict=True
        ):
            directions = weight * towards[:, -own.shape[1] :] * _link_slopes(link, base, own)
            for share, method in parts:
                pushes += method.contributions(features, share * directions)
        # Floors on predictions leave a little over.
        if labels is not None:
            (low, start), (high, end) = (
                _log_odds(np.broadcast_to(p, end.shape), labels) for p in (start, end)
            )
            slopes = _slopes(end - start, high - low, start * (1 - start))
            return adding_up(pushes, high - low) * slopes[:, None], start
        pushes = adding_up(pushes, end - start)
        if (exposures := ensemble.exposures(features.inputs)) is None:
            return pushes, start * ones
        # The Shapley values of a product of two.
        pushes *= (exposures + self.exposure)[:, None] / 2
        pushes[:, self.owners.numbers[ensemble.exposure]] += (exposures - self.exposure) * (start + end) / 2
        return pushes, start * self.exposure * ones


def _slopes(rises: Array, runs: Array, otherwise: Array) -> Array:
    is_apart = np.abs(runs) > 1e-7
    return np.where(is_apart, rises / np.where(is_apart, runs, 1), otherwise)


def _link_slopes(link: Link, base: Array, scores: Array) -> Array | float:
    """Return the mean slope of each output in its own score. What all classes share, the pool cancels."""
    if link.name in ("identity", "logit"):
        return 1.0

    def output(scores: Array) -> Array:
        return link.apply(scores) if link.name == "log" else np.log(scores.clip(0, 1) + link.offset)

    return _slopes(output(scores) - output(base), scores - base, (output(base + 1e-7) - output(base)) / 1e-7)


def _log_odds(probabilities: Array, labels: Array) -> tuple[Array, Array]:
    is_label = labels[:, None] == np.arange(probabilities.shape[1])
    own, others = probabilities[is_label], np.where(is_label, 0, probabilities).sum(axis=1)
    return np.log(own.clip(min=1e-300)) - np.log(others.clip(min=1e-300)), own


def _log_odds_slopes(start: Array, end: Array, labels: Array) -> Array:
    """Return the mean slope of each label's log odds in the log probability of every class."""
    is_label = labels[:, None] == np.arange(end.shape[1])
    low, high = np.log(start.clip(min=1e-300)), np.log(end.clip(min=1e-300))
    steps = (np.arange(PATH_POINTS) + 0.5) / PATH_POINTS
    return (
        is_label
        - sum(softmax(np.where(is_label, -np.inf, low + t * (high - low))) for t in steps) / PATH_POINTS
    )


def swap_column(schema: Schema, name: str, inputs: Inputs, donors: Inputs) -> Inputs:
    """Return `inputs` with all that comes from one column taken from `donors`: one row, or as many."""
    matrices = zip(schema.comes_from({name}), donors, inputs, strict=True)
    numbers, codes, words = (
        np.where(own, given, kept) if own.any() else kept for own, given, kept in matrices
    )
    if name in schema.texts:
        is_own = [text == name for text in schema.texts]
        words = with_texts(words, np.where(is_own, texts_of(donors.words), texts_of(inputs.words)))
    return Inputs(numbers, codes, words)


def word_effects(schema: Schema, ensemble: Ensemble, profile: Profile, name: str, context: Context) -> Array:
    """Return how much each word of a text column, as the whole text, adds to what an empty one gives.

    The other columns take typical values. There is a column for the target, or for each class's log odds.
    """
    texts = np.array(["", *(word for column, word in schema.words if column == name)], dtype=object)
    typical = profile.background(schema, FEW_DONORS)
    n_typical, means = len(typical.numbers), []
    for some in np.array_split(
        texts, min(len(texts), len(texts) * n_typical * len(schema.sources) // CHUNK_CELLS + 1)
    ):
        others, given = typical.take(np.tile(np.arange(n_typical), len(some))), some.repeat(n_typical)
        values = {text: given if text == name else np.full(len(given), "") for text in schema.texts}
        words = (
            schema.without({c.name for c in schema.columns} - set(values)).inputs(values, len(given)).words
        )
        predicted = ensemble.predict(others._replace(words=words), context)
        if ensemble.task.n_classes:
            predicted = np.log(predicted.clip(min=1e-12) / (1 - predicted).clip(min=1e-12))
        means.append(predicted.reshape(len(some), n_typical, -1).mean(axis=1))
    return np.concatenate(means)[1:] - means[0][0]
