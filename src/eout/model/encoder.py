"""Encoders turn `Inputs` into the feature matrix that one predictor reads."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar, Self, cast, get_args

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.stored import require, stored_array
from eout.core.threads import run_blocks
from eout.model.generated import Arithmetic, Crosses
from eout.model.inputs import Inputs, Schema
from eout.model.texts import WordFlags

BLOCK_CELLS = 2**17  # Keeps the float64 temporaries in cache.


def _chosen(numbers: Array, columns: Array) -> Array:
    """Return these columns, without a copy if they are all of a sizeable block's."""
    is_all = numbers.size > 2**12 and np.array_equal(columns, np.arange(numbers.shape[1]))
    return numbers if is_all else numbers[:, columns]


def _stored_columns(arrays: Mapping[str, Array], name: str, n_inputs: int, width: int | None = None) -> Array:
    return stored_array(arrays, name, np.int64, (width,), within=(0, n_inputs - 1))


@dataclass(frozen=True)
class Scaled:
    """Numbers held within bounds, then centred and scaled. A narrow pair of bounds makes a ramp."""

    kind: ClassVar[str] = "scaled"
    columns: Array
    low: Array
    high: Array
    center: Array
    scale: Array
    fill: Array  # The feature's value where the number is missing; NaN keeps the gap.

    def features(self, inputs: Inputs) -> Array:
        values = np.maximum(_chosen(inputs.numbers, self.columns), self.low)
        np.minimum(values, self.high, out=values)
        values -= self.center
        values *= self.scale
        if (gaps := np.isnan(values)).any():
            np.copyto(values, self.fill, where=gaps)
        return values

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        columns = _stored_columns(arrays, "columns", len(schema.numbers))
        names = "low", "high", "center", "scale", "fill"
        return cls(
            columns, *(stored_array(arrays, n, np.float64, columns.shape, finite=n != "fill") for n in names)
        )


@dataclass(frozen=True)
class ArcsinhScaled:
    """Numbers whose long tails are drawn in by arcsinh, so that distances are not all about outliers."""

    kind: ClassVar[str] = "squashed"
    columns: Array
    center: Array
    scale: Array
    gain: Array

    def features(self, inputs: Inputs) -> Array:
        with np.errstate(over="ignore"):
            values = np.clip((inputs.numbers[:, self.columns] - self.center) * self.scale, -1e30, 1e30)
        return np.nan_to_num(np.arcsinh(values) * self.gain, copy=False)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        columns = _stored_columns(arrays, "columns", len(schema.numbers))
        return cls(
            columns,
            *(stored_array(arrays, n, np.float64, columns.shape) for n in ("center", "scale", "gain")),
        )


@dataclass(frozen=True)
class MissingFlags:
    """1 where a number is missing."""

    kind: ClassVar[str] = "gaps"
    columns: Array

    def features(self, inputs: Inputs) -> Array:
        return np.isnan(inputs.numbers[:, self.columns])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        return cls(_stored_columns(arrays, "columns", len(schema.numbers)))


@dataclass(frozen=True)
class Contrasts:
    """(a - b) / (|a| + |b|) for pairs of numbers: their ratio, bounded. A tree cannot form it by itself."""

    kind: ClassVar[str] = "contrasts"
    columns: Array
    others: Array

    def features(self, inputs: Inputs) -> Array:
        a, b = inputs.numbers[:, self.columns] / 2, inputs.numbers[:, self.others] / 2
        return (a - b) / np.maximum(np.abs(a) + np.abs(b), np.finfo(np.float64).tiny)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        columns = _stored_columns(arrays, "columns", len(schema.numbers))
        return cls(columns, _stored_columns(arrays, "others", len(schema.numbers), len(columns)))


@dataclass(frozen=True)
class Indicators:
    """1 where a category has the given level."""

    kind: ClassVar[str] = "indicators"
    columns: Array
    levels: Array

    def features(self, inputs: Inputs) -> Array:
        return inputs.codes[:, self.columns] == self.levels

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        columns = _stored_columns(arrays, "columns", len(schema.categories))
        return cls(columns, stored_array(arrays, "levels", np.int32, columns.shape))


@dataclass(frozen=True)
class Lookup:
    """A number for each level of a category, such as its rank by frequency or its mean target."""

    kind: ClassVar[str] = "lookup"
    columns: Array
    starts: Array  # Where each feature's run of `values` begins: unseen, missing, then each level.
    values: Array

    @classmethod
    def of(cls, columns: list[int], runs: list[Array]) -> Self:
        starts = np.cumsum([0, *map(len, runs)], dtype=np.int64)[:-1]
        return cls(np.array(columns, dtype=np.int64), starts, np.concatenate([np.empty(0), *runs]))

    def features(self, inputs: Inputs) -> Array:
        return self.values[inputs.codes[:, self.columns] + (self.starts + 2)]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        columns = _stored_columns(arrays, "columns", len(schema.categories))
        lengths = np.array([len(schema.categories[column].levels) + 2 for column in columns], dtype=np.int64)
        values = stored_array(arrays, "values", np.float64, (int(lengths.sum()),), finite=False)
        starts = stored_array(arrays, "starts", np.int64, columns.shape)
        require(np.array_equal(starts, lengths.cumsum() - lengths), "a lookup does not fit its categories")
        return cls(columns, starts, values)


@dataclass(frozen=True)
class Words:
    """1 where a text holds a word."""

    kind: ClassVar[str] = "words"
    columns: Array

    def features(self, inputs: Inputs) -> Array:
        return inputs.words[:, self.columns]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        return cls(_stored_columns(arrays, "columns", len(schema.words)))


@dataclass(frozen=True)
class Ngrams:
    """Sparse TF-IDF of the words, pairs of words and runs of characters in some texts."""

    kind: ClassVar[str] = "ngrams"
    columns: Array
    sizes: Array  # How many of the hashes each column has.
    limits: Array  # How many characters of a text are read for words, and for runs of characters.
    hashes: Array
    weights: Array

    @property
    def width(self) -> int:
        return len(self.hashes)

    def features(self, inputs: Inputs) -> Array:
        from scipy import sparse  # Slow to import, and most models never need it.

        from eout.model.ngrams import tfidf

        words = cast(WordFlags, inputs.words)
        key = tuple(a.tobytes() for a in (self.columns, self.sizes, self.limits, self.hashes, self.weights))
        if key not in words.tfidf:
            runs = (np.split(array, self.sizes.cumsum()[:-1]) for array in (self.hashes, self.weights))
            blocks = [
                tfidf(words.texts[:, column], self.limits, *run)
                for column, *run in zip(self.columns, *runs, strict=True)
            ]
            words.tfidf[key] = blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csr")
        return cast(Array, words.tfidf[key])

    def after(self, others: Array, inputs: Inputs) -> Array:
        """Return some other features, and these to their right."""
        from scipy import sparse

        own = self.features(inputs)
        return sparse.hstack([sparse.csr_array(others), own], format="csr") if others.shape[1] else own

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> "Ngrams":
        columns = _stored_columns(arrays, "columns", len(schema.texts))
        require(len(columns), "n-grams have no column")
        sizes = stored_array(arrays, "sizes", np.int64, columns.shape, within=(0, 2**31))
        hashes = stored_array(arrays, "hashes", np.uint32, (int(sizes.sum()),))
        limits = stored_array(arrays, "limits", np.int64, (2,), within=(1, 2**31))
        weights = stored_array(arrays, "weights", np.float32, hashes.shape, within=(1e-6, 1e6))
        return Ngrams(columns, sizes, limits, hashes, weights)


@dataclass(frozen=True)
class NgramScores(Ngrams):
    """A few weighted sums of the TF-IDF: what the texts say of the target, in a form that trees can split."""

    kind: ClassVar[str] = "ngram scores"
    coef: Array  # n-grams x scores

    @property
    def width(self) -> int:
        return int(self.coef.shape[1])

    def features(self, inputs: Inputs) -> Array:
        return super().features(inputs) @ self.coef

    def after(self, others: Array, inputs: Inputs) -> Array:
        return np.hstack([others, self.features(inputs)])

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> "NgramScores":
        ngrams = Ngrams.from_arrays(arrays, schema)
        return cls(**vars(ngrams), coef=stored_array(arrays, "coef", np.float32, (ngrams.width, None)))


Term = (
    Scaled
    | ArcsinhScaled
    | MissingFlags
    | Contrasts
    | Indicators
    | Lookup
    | Words
    | Ngrams
    | NgramScores
    | Arithmetic
    | Crosses
)
TERMS: dict[str, type[Term]] = {term.kind: term for term in get_args(Term)}


def width_of(term: Term) -> int:
    return term.width if isinstance(term, Ngrams | Crosses) else len(term.columns)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Terms side by side, then products of their features. Each term's `columns` name its sources."""

    terms: tuple[Term, ...] = ()
    # Each row lists the features whose product is one more feature; -1 pads a product of lower degree.
    products: Array | None = None

    def __post_init__(self) -> None:
        inner = self.terms[:-1] if self.products is None else self.terms
        require(not any(isinstance(term, Ngrams) for term in inner), "n-grams are not the last features")

    @property
    def is_sparse(self) -> bool:
        return bool(self.terms) and type(self.terms[-1]) is Ngrams

    @cached_property
    def _contents(self) -> tuple[tuple[str, bytes], ...]:
        arrays = [(term.kind, getattr(term, field.name)) for term in self.terms for field in fields(term)]
        arrays += [] if self.products is None else [("factors", factors) for factors in self.products.T]
        return tuple((kind, array.tobytes()) for kind, array in arrays)

    @cached_property
    def _hash(self) -> int:
        return zlib.crc32(b"".join(contents for _, contents in self._contents))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        """Encoders that were built apart, as on two machines, are one if their arrays are."""
        return isinstance(other, Encoder) and self._contents == other._contents

    @cached_property
    def n_plain(self) -> int:
        return sum(map(width_of, self.terms))

    @property
    def width(self) -> int:
        return self.n_plain + (0 if self.products is None else len(self.products))

    def transform(self, inputs: Inputs, context: Context) -> Array:
        """Return float32 features, by the same arithmetic in training and in prediction."""
        if self.terms and isinstance(last := self.terms[-1], Ngrams):
            return last.after(Encoder(self.terms[:-1]).transform(inputs, context), inputs)
        features = np.empty((len(inputs.numbers), self.width), dtype=np.float32)
        block_rows = max(64, BLOCK_CELLS // max(self.width, 1))
        run_blocks(self._fill, len(features), inputs, features, block_rows=block_rows, context=context)
        return features

    def _fill(self, start: int, stop: int, inputs: Inputs, features: Array) -> None:
        inputs, features = inputs.take(slice(start, stop)), features[start:stop]
        end = 0
        for term in self.terms:
            if width := width_of(term):
                features[:, end : end + width] = term.features(inputs)
                end += width
        if self.products is not None:
            features[:, end:] = features[:, self.products[:, 0]]
            for factors in self.products.T[1:]:
                features[:, end:] *= np.where(factors < 0, 1, features[:, factors])
