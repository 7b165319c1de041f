"""A table's rows as points, typed and encoded as a study does it for its nearest-neighbour models."""

from collections.abc import Mapping, Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.text import listed
from eout.model.encoder import ArcsinhScaled, Indicators, MissingFlags, Words
from eout.model.inputs import Schema
from eout.study.data.problem import Problem
from eout.study.data.schema import INPUT_KINDS, make_schema
from eout.study.features.distances import distance_encoder
from eout.study.features.summary import design
from eout.study.split import Split
from eout.table.columns import infer_columns
from eout.table.parse import parse_columns
from eout.table.table import Table
from eout.tasks.regression import Regression
from eout.unsupervised.cluster_profiles import Json, effects, inside_and_outside, median_trait, trait
from eout.unsupervised.dip_test import Grain, spread_within_modes, usual_step
from eout.unsupervised.space import Space, some_rows

MOST_TRAITS, MOST_EACH = 8, {"level": 2, "word": 6}
TEXT_LENGTH = 2.0  # Of a text's vector: most of it is noise, so it gets more room than one number.
SAMPLED_ROWS = 5000
MOST_STRETCH = 500
CELL_BYTES = 8 + 8 + 2 * 4  # As it was read, among the inputs, and in each of two spaces.


class TableRows:
    unit = "row"

    def __init__(self, table: Table, drop: Sequence[str], types: Mapping[str, str], context: Context) -> None:
        self.table, self.title = table, table.title
        left_out = {table.find(name, "--drop"): "dropped on request" for name in drop}
        columns = infer_columns(
            table, table.names, {table.find(name, "--type"): kind for name, kind in types.items()}
        )
        left_out = {
            column.name: column.reason for column in columns if column.kind not in INPUT_KINDS
        } | left_out
        used = [column for column in columns if column.name not in left_out]
        job = f"Clustering {table.n_rows:,} rows by {len(used):,} columns"
        context.require_memory(
            CELL_BYTES * table.n_rows * len(used), job, "Use a sample of the rows, or --drop."
        )
        values = parse_columns(table, used).values
        schema = make_schema(used, values, table.n_rows)
        # A date's month, weekday and hour would outvote the other columns six to one.
        self.schema = Schema(schema.columns, tuple(s for s in schema.numbers if not s.part), schema.words)
        self.inputs = self.schema.inputs(values, table.n_rows)
        self._numbers = {source.column: values[source.column] for source in self.schema.numbers}
        self._sampled = some_rows(table.n_rows, SAMPLED_ROWS, np.random.default_rng(0))
        self.spaces = [self._encode(context)]
        self.spaces += self._stretch(self.spaces[0])
        self.is_text = all(kind == "word" for kind, _, _ in self.features)
        encoded = {column for _, column, _ in self.features}
        for column in used:
            if column.name not in encoded:
                left_out[column.name] = (
                    "too few of its values recur" if column.kind != "number" else "it does not vary"
                )
        if not encoded:
            reasons = listed([f"{name!r} ({reason})" for name, reason in left_out.items()])
            raise InputError(f"There is no column to cluster by in {table.title}: {reasons}.")
        self.columns = [
            {"name": c.name, "type": c.kind, "used": c.name not in left_out, "reason": left_out.get(c.name)}
            for c in columns
        ]
        self.notes = table.notes + [note for column in used for note in column.notes]

    def cells(self) -> dict[str, Array]:
        return {name: self.table.cells(name) for name in self.table.names}

    def name(self, row: int) -> str:
        return self.table.where(row)

    def cluster_profiles(self, labels: Array) -> list[list[Json]]:
        X = self.spaces[0].X
        gaps, shares = effects(X, labels), inside_and_outside(X != 0, labels)
        is_flag = np.array([kind != "number" for kind, _, _ in self.features])
        # A flag counts by the difference in shares, so that a rare level does not outrank a common one.
        strengths = np.where(is_flag, 2 * (shares[0] - shares[1]) * (gaps != 0), np.abs(gaps))
        return [
            self._profile_of(labels == cluster, strength, shares[0][cluster], shares[1][cluster])
            for cluster, strength in enumerate(strengths)
        ]

    def _profile_of(self, is_member: Array, strengths: Array, inside: Array, outside: Array) -> list[Json]:
        found: list[Json] = []
        dates = {column.name for column in self.schema.columns if column.kind == "date"}
        for feature in np.argsort(-strengths, kind="stable")[: np.count_nonzero(strengths > 0)]:
            kind, column, value = self.features[feature]
            if kind == "number":
                found += filter(
                    None, [median_trait(column, self._numbers[column], is_member, column in dates)]
                )
            elif sum(other["column"] == column for other in found) < MOST_EACH.get(kind, MOST_TRAITS):
                found.append(trait(kind, column, value, float(inside[feature]), float(outside[feature])))
            if len(found) == MOST_TRAITS:
                break
        return found

    def _encode(self, context: Context) -> Space:
        n_rows, schema = self.table.n_rows, self.schema
        # A study keeps only the commonest words. Topics lie in the others, so all are added afterwards.
        wordless, split = (
            self.inputs._replace(words=self.inputs.words[:, :0]),
            Split(np.ones(n_rows), np.arange(n_rows)),
        )
        problem = Problem(schema, wordless, np.zeros(n_rows), Regression(), split, [], 0)
        encoder, X = design(problem, context, distance_encoder)
        X = np.hstack([X, self.inputs.words]) if schema.words else X
        terms = [term for term in encoder.terms if not isinstance(term, Words)]
        self.features = [feature for term in terms for feature in self._features_of(term)]
        self.features += [("word", column, word) for column, word in schema.words]
        kinds, names = (np.array([feature[i] for feature in self.features], dtype=object) for i in (0, 1))
        steps, columns = np.ones(X.shape[1]), np.unique(names, return_inverse=True)[1]
        for feature in np.flatnonzero(kinds == "number"):
            steps[feature] = usual_step(X[self._sampled, feature])
        for name in {column for column, _ in schema.words}:
            words = np.flatnonzero(names == name)
            steps[words] = _weigh_words(X[:, words[0] : words[-1] + 1])
            columns[words] = len(columns) + words  # Each word comes and goes by itself.
        return Space(X, Grain(steps, columns))

    def _stretch(self, space: Space) -> list[Space]:
        """Return a second space, if some numbers have valleys of their own, with those scaled by their modes.

        Scaled by its whole spread, such a column counts for no more than one of pure noise.
        """
        X, steps, names = None, space.grain.steps.copy(), []
        for feature, (kind, name, _) in enumerate(self.features):
            if kind == "number" and (spread := spread_within_modes(self._numbers[name][self._sampled])):
                low, middle, high = np.nanquantile(self._numbers[name], [0.01, 0.5, 0.99])
                X = space.X.copy() if X is None else X
                values = self._numbers[name].clip(2 * low - high, 2 * high - low) - middle
                X[:, feature] = np.nan_to_num(values / max(spread, (high - low) / MOST_STRETCH))
                steps[feature] = usual_step(X[self._sampled, feature])
                names.append(name)
        note = f"Scaled by the spread within their own groups of values, which shows more clusters: {listed(names)}."
        return [] if X is None else [Space(X, space.grain._replace(steps=steps), note)]

    def _features_of(self, term: object) -> list[tuple[str, str, str | None]]:
        if isinstance(term, ArcsinhScaled | MissingFlags):
            kind = "missing" if isinstance(term, MissingFlags) else "number"
            return [(kind, self.schema.numbers[column].column, None) for column in term.columns]
        assert isinstance(term, Indicators)
        columns = [self.schema.categories[column] for column in term.columns]
        return [
            ("level", column.name, column.levels[level]) if level >= 0 else ("missing", column.name, None)
            for column, level in zip(columns, term.levels, strict=True)
        ]


def _weigh_words(flags: Array) -> Array:
    """Weigh each word by its rarity and give each text one length, in place. Return each word's usual value."""
    counts = np.maximum(flags.sum(axis=0), 1)
    flags *= np.log((len(flags) + 1) / counts)
    flags *= TEXT_LENGTH / np.maximum(np.sqrt(np.vecdot(flags, flags)), 1e-30)[:, None]
    return flags.sum(axis=0) / counts
