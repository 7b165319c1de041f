"""What moves a prediction: the change in it when one column at a time is given other values."""

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.ensemble import Ensemble
from eout.model.inputs import Inputs, Schema, Source
from eout.model.profile import Profile
from eout.model.texts import texts_of, with_texts

TYPICAL_DECILES = [1, 4, 7]  # The second, fifth and eighth: a low, a middling and a high value.
CHUNK_CELLS = 2**22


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


def column_contributions(
    schema: Schema,
    ensemble: Ensemble,
    profile: Profile,
    inputs: Inputs,
    labels: Array | None,
    context: Context,
) -> Array:
    """Return, as rows x columns, how much higher each prediction is than with typical values of that column.

    With classes, the prediction is the probability of each row's class in `labels`.
    """
    donors, shares = _typical_rows(schema, profile)
    n_rows = len(inputs.numbers)
    contributions = np.empty((n_rows, len(schema.columns)))
    step = max(1, CHUNK_CELLS // (len(shares) * sum(matrix.shape[1] for matrix in inputs)))

    def predict(some: Inputs, rows: Array) -> Array:
        predicted = ensemble.predict(some, context)
        return predicted if labels is None else predicted[np.arange(len(rows)), labels[rows]]

    for start in range(0, n_rows, step):
        rows = np.arange(start, min(start + step, n_rows))
        actual, repeated = predict(inputs.take(rows), rows), np.tile(rows, len(shares))
        copies, given = inputs.take(repeated), donors.take(np.repeat(np.arange(len(shares)), len(rows)))
        for position, column in enumerate(schema.columns):
            swapped = predict(swap_column(schema, column.name, copies, given), repeated)
            contributions[rows, position] = shares[:, position] @ (actual - swapped.reshape(len(shares), -1))
    return contributions


def word_effects(schema: Schema, ensemble: Ensemble, profile: Profile, name: str, context: Context) -> Array:
    """Return how much each word of a text column, as the whole text, adds to what an empty one gives.

    The other columns take typical values. There is a column for the target, or for each class's log odds.
    """
    texts = np.array(["", *(word for column, word in schema.words if column == name)], dtype=object)
    typical, _ = _typical_rows(schema, profile)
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


def _typical_rows(schema: Schema, profile: Profile) -> tuple[Inputs, Array]:
    """Return a few rows of typical values, and how much each row counts for each column."""
    n_rows = len(TYPICAL_DECILES)
    values: dict[str, Array] = {}
    shares = np.ones((n_rows, len(schema.columns)))
    for position, column in enumerate(schema.columns):
        if column.kind == "category":
            index = schema.categories.index(column)
            values[column.name] = np.minimum(profile.common_levels[index, :n_rows], len(column.levels) - 1)
            shares[:, position] = profile.counts[len(schema.numbers) + index, :n_rows] + 1e-9
        elif column.kind == "text":
            values[column.name] = np.full(n_rows, "", dtype=object)
        else:
            values[column.name] = profile.edges[schema.numbers.index(Source(column.name)), TYPICAL_DECILES]
    return schema.inputs(values, n_rows), shares / shares.sum(axis=0)
