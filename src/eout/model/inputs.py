"""From parsed columns to the three matrices that every encoder reads."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.stored import require
from eout.model.texts import texts_of, with_texts
from eout.model.words import UNMARKED_WORD, UNSPACED_RUN, folded, spaced_words
from eout.table.columns import Column

DAY = 86_400.0


def _calendar(seconds: Array, unit: str, within: str) -> Array:
    """Count the whole `unit`s since the start of the month or year."""
    known = np.isfinite(seconds)
    days = (np.where(known, seconds, 0) // DAY).astype(np.int64).astype("datetime64[D]")
    counts = days.astype(f"datetime64[{unit}]") - days.astype(f"datetime64[{within}]")
    return np.where(known, counts.astype(np.float64), np.nan)


DATE_PARTS: dict[str, Callable[[Array], Array]] = {
    "month": lambda seconds: _calendar(seconds, "M", "Y") + 1,
    "day of month": lambda seconds: _calendar(seconds, "D", "M") + 1,
    "day of year": lambda seconds: _calendar(seconds, "D", "Y") + 1,
    "weekday": lambda seconds: (seconds // DAY + 3) % 7,  # Monday is 0; 1970 began on a Thursday.
    "hour": lambda seconds: seconds % DAY / 3600,
}


def words_of(text: str) -> set[str]:
    return set(spaced_words(folded(text)))


class Source(NamedTuple):
    """Where one input comes from: a column, and the date part or word, if it is not the whole column."""

    column: str
    part: str = ""


class Inputs(NamedTuple):
    numbers: Array  # float64; NaN is missing.
    codes: Array  # int32 positions among a column's levels; -1 is missing and -2 unseen.
    words: Array  # bool. `texts_of` gives the texts that they were found in.

    def take(self, rows: Array | slice) -> "Inputs":
        return Inputs(self.numbers[rows], self.codes[rows], self.words[rows])

    def without(self, schema: "Schema", names: set[str]) -> "Inputs":
        """Return the inputs that `schema.without(names)` would give."""
        numbers, codes, words = (m[:, ~own] for m, own in zip(self, schema.comes_from(names), strict=True))
        texts = texts_of(self.words)
        kept = [position for position, name in enumerate(schema.texts[: texts.shape[1]]) if name not in names]
        return Inputs(numbers, codes, with_texts(words, texts[:, kept]))


NO_INPUTS = Inputs(*np.empty((3, 0, 0)))


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads, and the source of each column of its `Inputs`."""

    columns: tuple[Column, ...]
    numbers: tuple[Source, ...]
    words: tuple[Source, ...]
    marks_end_words: bool = False  # As in the models of format 1.

    @cached_property
    def texts(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns if column.kind == "text")

    @cached_property
    def categories(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind == "category")

    @cached_property
    def _vocabularies(self) -> dict[str, tuple[dict[str, int], list[str]]]:
        """For each text column, the position of each word, and those words that no space sets apart."""
        positions: dict[str, dict[str, int]] = {name: {} for name in self.texts}
        for position, (column, word) in enumerate(self.words):
            positions[column][word] = position
        return {name: (words, list(filter(UNSPACED_RUN.match, words))) for name, words in positions.items()}

    @cached_property
    def sources(self) -> list[str]:
        """The column behind each number, then each category, then each word."""
        categories = (column.name for column in self.categories)
        return [
            *(source.column for source in self.numbers),
            *categories,
            *(source.column for source in self.words),
        ]

    def comes_from(self, names: set[str]) -> list[Array]:
        """Mark the inputs that these columns give, in each of the three matrices."""
        marks = np.array([name in names for name in self.sources], dtype=bool)
        return np.split(marks, np.cumsum([len(self.numbers), len(self.categories)]))

    def without(self, names: set[str]) -> "Schema":
        return Schema(
            tuple(column for column in self.columns if column.name not in names),
            tuple(source for source in self.numbers if source.column not in names),
            tuple(source for source in self.words if source.column not in names),
            self.marks_end_words,
        )

    def number_columns(self, values: Mapping[str, Array]) -> Iterator[Array]:
        return (DATE_PARTS[part](values[name]) if part else values[name] for name, part in self.numbers)

    def inputs(self, values: Mapping[str, Array], n_rows: int) -> Inputs:
        numbers = np.empty((n_rows, len(self.numbers)), order="F")
        for position, column_values in enumerate(self.number_columns(values)):
            numbers[:, position] = column_values
        codes = np.empty((n_rows, len(self.categories)), dtype=np.int32, order="F")
        for position, column in enumerate(self.categories):
            codes[:, position] = values[column.name]
        words = np.zeros((n_rows, len(self.words)), dtype=bool)
        texts = np.empty((n_rows, len(self.texts)), dtype=object)
        for position, name in enumerate(self.texts):
            texts[:, position] = values[name]
            for row, text in enumerate(texts[:, position]):
                words[row, self._positions_of_words(name, text)] = True
        return Inputs(numbers, codes, with_texts(words, texts))

    def _positions_of_words(self, column: str, text: str) -> list[int]:
        vocabulary, unspaced = self._vocabularies[column]
        if self.marks_end_words:
            found = UNMARKED_WORD.findall(text.casefold())
        else:
            text = folded(text)
            found = spaced_words(text) + [word for word in unspaced if word in text]
        return [vocabulary[word] for word in found if word in vocabulary]

    def to_json(self) -> dict[str, Any]:
        columns = [column.to_json() for column in self.columns]
        return {
            "columns": columns,
            "numbers": self.numbers,
            "words": self.words,
            "marks_end_words": self.marks_end_words,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        columns = tuple(Column.from_json(column) for column in stored["columns"])
        numbers = tuple(Source(*source) for source in stored["numbers"])
        words = tuple(Source(name, str(word)) for name, word in stored["words"])
        kinds = {column.name: column.kind for column in columns}
        readable = [("number", ""), ("date", ""), *(("date", part) for part in DATE_PARTS)]
        require(len(kinds) == len(columns), "two columns have one name")
        require(all((kinds[name], part) in readable for name, part in numbers), "an input is not a number")
        require(all(kinds[name] == "text" for name, _ in words), "an input is not text")
        return cls(columns, numbers, words, bool(stored["marks_end_words"]))
