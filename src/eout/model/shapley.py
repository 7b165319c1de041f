"""Shapley values of one part of a model: exact where its predictor and features allow, and otherwise sampled.

An absent column is drawn from a background, independently of the others. Each method has a `base`, the mean scores
of the background, and gives rows x columns that add up to each row's `(scores - base) @ direction`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.additive.predictor import AdditivePredictor
from eout.model.encoder import (
    ArcsinhScaled,
    Contrasts,
    Indicators,
    Lookup,
    MissingFlags,
    Ngrams,
    NgramScores,
    Scaled,
    Term,
    Words,
)
from eout.model.generated import Arithmetic, Crosses
from eout.model.inputs import Inputs, Schema
from eout.model.member import Features, Part
from eout.model.texts import texts_of, with_texts

BACKGROUND_ROWS = 64
FEW_DONORS = 4
SAMPLED_STEPS = 256  # Donors times columns. Each step takes two predictions.
BATCH_CELLS = 2**20


class Method(Protocol):
    base: Array
    n_sampled: int  # Columns.

    def contributions(self, features: Features, directions: Array) -> Array: ...


class Owners:
    """The position of the column behind each of a schema's inputs."""

    def __init__(self, schema: Schema) -> None:
        positions = {column.name: position for position, column in enumerate(schema.columns)}
        owners = np.array([positions[name] for name in (*schema.sources, *schema.texts)], dtype=np.int64)
        ends = np.cumsum([len(schema.numbers), len(schema.categories), len(schema.words)])
        self.numbers, self.codes, self.words, self.texts = np.split(owners, ends)
        self.n_columns = len(positions)

    def mixed(self, inputs: Inputs, donors: Inputs, is_given: Array) -> Inputs:
        """Return a copy of the inputs for each row of `is_given`, which marks the columns that the donors give."""

        def mix(owners: Array, given: Array, own: Array) -> Array:
            # Column by column, as inputs are held, so that what is given is copied in runs.
            copies = np.empty((len(owners), len(is_given), len(own)), own.dtype)
            copies[:] = np.asarray(own).T[:, None]
            positions, numbers = np.nonzero(is_given.T[owners])
            copies[positions, numbers] = np.asarray(given).T[positions]
            return copies.reshape(len(owners), len(is_given) * len(own)).T

        numbers, codes, words = map(mix, (self.numbers, self.codes, self.words), donors, inputs)
        return Inputs(
            numbers, codes, with_texts(words, mix(self.texts, texts_of(donors.words), texts_of(inputs.words)))
        )

    def of_features(self, term: Term) -> Array:
        """Return a row for each of the term's features, of the columns that it reads. They may repeat."""
        match term:
            case NgramScores():
                return np.tile(self.texts[term.columns], (term.width, 1))
            case Ngrams():
                return self.texts[term.columns].repeat(term.sizes)[:, None]
            case Contrasts() | Arithmetic():
                return self.numbers[np.column_stack([term.columns, term.others])]
            case Crosses():
                inputs = np.where(term.columns < 0, term.columns[:, :1], term.columns)
                return np.append(self.numbers, self.codes)[inputs].repeat(term.values.shape[1], axis=0)
            case Indicators() | Lookup():
                return self.codes[term.columns, None]
            case Words():
                return self.words[term.columns, None]
            case Scaled() | ArcsinhScaled() | MissingFlags():
                return self.numbers[term.columns, None]


def method_for(part: Part, owners: Owners, background: Callable[[int], Inputs]) -> Method:
    sampled = partial(Sampled, partial(_scores, part), owners, background)
    terms = [np.empty((0, 1), np.int64), *filter(len, map(owners.of_features, part.encoder.terms))]
    sources = np.concatenate([own[:, 0] for own in terms])
    paired = np.unique(np.concatenate([own[(own != own[:, :1]).any(axis=1)].ravel() for own in terms]))
    used = np.union1d(sources, paired)
    if part.predictor.kind not in EXACT or part.encoder.products is not None or len(paired) == len(used):
        return sampled(used)
    return Exact(part, owners, background, sources, sampled(paired) if len(paired) else None)


def adding_up(pushes: Array, totals: Array) -> Array:
    """Share out what each row's pushes lack of its total, in proportion to their sizes."""
    sizes = np.abs(pushes)
    return pushes + sizes * ((totals - pushes.sum(axis=1)) / sizes.sum(axis=1).clip(min=1e-200))[:, None]


def _scores(part: Part, inputs: Inputs, context: Context) -> Array:
    return part.predictor.scores(Features(inputs, context)[part.encoder], context)


class Sampled:
    """Turns each of a few donors into the row a column at a time, in one order and in its reverse.

    For a given donor that is exact, unless three or more columns act together. Columns besides `columns` stay as
    they are in the row.
    """

    def __init__(
        self,
        scores: Callable[[Inputs, Context], Array],
        owners: Owners,
        background: Callable[[int], Inputs],
        columns: Array,
    ) -> None:
        self.scores, self.owners, self.columns, self.n_sampled = scores, owners, columns, len(columns)
        n_donors = 2 ** int(np.log2(np.clip(SAMPLED_STEPS / max(1, len(columns)), FEW_DONORS, 16)))
        self.donors = background(n_donors)
        self.base = scores(self.donors, Context(threads=1)).reshape(n_donors, -1).mean(axis=0)

    def contributions(self, features: Features, directions: Array) -> Array:
        inputs, n_steps, rng = features.inputs, len(self.columns), np.random.default_rng(0)
        out = np.zeros((self.owners.n_columns, len(directions)))
        cells = len(directions) * max(128, directions.shape[1], sum(matrix.shape[1] for matrix in inputs))
        batches = np.array_split(np.arange(n_steps), min(n_steps, n_steps * cells // BATCH_CELLS) + 1)
        actual = (self.scores(inputs, features.context).reshape(directions.shape) * directions).sum(axis=1)
        for number in range(n_donors := len(self.donors.numbers)):
            donor, order = self.donors.take(slice(number, number + 1)), rng.permutation(self.columns)
            for columns in order, order[::-1]:
                ranks, values = np.full(len(out), -1), []
                ranks[columns] = np.arange(n_steps)
                for steps in filter(len, batches):
                    features.context.check()
                    mixed = self.owners.mixed(inputs, donor, ranks >= steps[:, None])
                    scores = self.scores(mixed, features.context).reshape(len(steps), *directions.shape)
                    values += list((scores * directions).sum(axis=2))
                out[columns] += np.diff([*values, actual], axis=0)
        return out.T / (2 * n_donors)


class Exact:
    """Each column is a player, except that those which some feature reads together are one player between them.

    Its credit is then shared among them by sampling.
    """

    def __init__(
        self,
        part: Part,
        owners: Owners,
        background: Callable[[int], Inputs],
        sources: Array,
        paired: Sampled | None,
    ) -> None:
        self.encoder, self.n_columns, self.paired = part.encoder, owners.n_columns, paired
        if paired:
            sources = np.where(np.isin(sources, paired.columns), paired.columns[0], sources)
        self.columns, players = np.unique(sources, return_inverse=True)
        X = Features(background(BACKGROUND_ROWS), Context(threads=1))[part.encoder]
        self.solver = EXACT[part.predictor.kind](part.predictor, X, players)
        self.base, self.n_sampled = self.solver.base, paired.n_sampled if paired else 0

    def contributions(self, features: Features, directions: Array) -> Array:
        out = np.zeros((len(directions), self.n_columns))
        out[:, self.columns] = self.solver.contributions(features[self.encoder], directions, features.context)
        if self.paired:
            own = self.paired.columns
            shares = self.paired.contributions(features, directions)[:, own]
            out[:, own] = adding_up(
                np.where(shares.any(axis=1, keepdims=True), shares, 1e-100), out[:, own[0]]
            )
        return out


class LinearShapley:
    def __init__(self, predictor: Any, background: Array, players: Array) -> None:
        from scipy import sparse  # Slow to import, and prediction does not need it.

        self.coef, self.mean = predictor.coef, np.asarray(background.mean(axis=0)).ravel()
        self.base = predictor.intercept + self.coef @ self.mean
        self.membership = sparse.csr_array((np.ones(len(players)), (np.arange(len(players)), players)))

    def contributions(self, X: Any, directions: Array, context: Context) -> Array:
        if isinstance(X, np.ndarray):
            return ((X - self.mean) * (directions @ self.coef)) @ self.membership
        weighted = X.tocoo(copy=True)
        weighted.data *= sum(
            d[weighted.row] * coef[weighted.col] for d, coef in zip(directions.T, self.coef, strict=True)
        )
        return (weighted @ self.membership).toarray() - directions @ (
            (self.coef * self.mean) @ self.membership
        )


class TableShapley:
    """A table of two features gives each its mean effect, and half of what is left."""

    def __init__(self, predictor: Any, background: Array, players: Array) -> None:
        self.predictor, self.players, self.margins, self.means = predictor, players, [], []
        for term in predictor.terms:
            shares = [_cell_shares(axis, background[:, axis.feature]) for axis in term.axes]
            tables = [term.table]
            if len(shares) == 2:
                tables = [
                    np.einsum("abk,b->ak", term.table, shares[1]),
                    np.einsum("abk,a->bk", term.table, shares[0]),
                ]
            self.margins.append(
                [term._replace(axes=(a,), table=t) for a, t in zip(term.axes, tables, strict=True)]
            )
            self.means.append(shares[0] @ tables[0])
        self.base = sum(self.means, start=predictor.intercept)

    def contributions(self, X: Array, directions: Array, context: Context) -> Array:
        out, predictor = np.zeros((self.players.max() + 1, len(X))), self.predictor
        for entries, margins, mean in zip(predictor.entries(X), self.margins, self.means, strict=True):
            alone = [own - mean for own in AdditivePredictor(tuple(margins), mean).entries(X)]
            together = (entries - mean - sum(alone)) / len(alone)
            for margin, own in zip(margins, alone, strict=True):
                out[self.players[margin.axes[0].feature]] += ((own + together) * directions).sum(axis=1)
        return out.T


def _cell_shares(axis: Any, values: Array) -> Array:
    cells, fractions = axis.locate(values)
    fractions = np.zeros(len(cells)) if fractions is None else fractions
    both = np.append(cells, np.minimum(cells + 1, axis.size - 1))
    return np.bincount(both, np.append(1 - fractions, fractions), axis.size) / len(cells)


def _tree_shapley(*arguments: Any) -> Any:
    from eout.learners.trees.shapley import (
        TreeShapley,  # A model without trees need not import Numba's kernels.
    )

    return TreeShapley(*arguments)


EXACT: dict[str, Callable[[Any, Array, Array], Any]] = {
    "linear": LinearShapley,
    "additive": TableShapley,
    "trees": _tree_shapley,
}
