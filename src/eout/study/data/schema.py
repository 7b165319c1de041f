"""Which inputs the training columns yield: numbers, the date parts that vary, and the words that recur."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from eout.core.arrays import Array
from eout.model.inputs import DATE_PARTS, Schema, Source, words_of
from eout.table.columns import Column

INPUT_KINDS = ("number", "category", "date", "text")
LEAST_WORD_ROWS = 5
MOST_WORDS = 1000
LEAST_WORDS = 300  # However many rows there are: the very commonest words say least.
MOST_WORD_CELLS = 20_000_000
MOST_COUNTED_TEXTS = 20_000


def make_schema(columns: Sequence[Column], values: Mapping[str, Array], n_rows: int) -> Schema:
    """Return the inputs of these parsed columns. A text column in which no word recurs is left out."""
    numbers: list[Source] = []
    words: list[Source] = []
    n_texts = max(1, sum(column.kind == "text" for column in columns))
    most_words = max(20, min(MOST_WORDS, max(LEAST_WORDS, MOST_WORD_CELLS // n_rows)) // n_texts)
    for column in columns:
        if column.kind in ("number", "date"):
            numbers.append(Source(column.name))
        if column.kind == "date":
            numbers += [Source(column.name, part) for part in _varying_date_parts(values[column.name])]
        if column.kind == "text":
            words += [Source(column.name, word) for word in _vocabulary(values[column.name], most_words)]
    wordy = {source.column for source in words}
    return Schema(
        tuple(c for c in columns if c.kind != "text" or c.name in wordy), tuple(numbers), tuple(words)
    )


def _varying_date_parts(seconds: Array) -> list[str]:
    known = seconds[~np.isnan(seconds)]
    return [part for part, of in DATE_PARTS.items() if len(known) and np.ptp(of(known)) > 0]


def _vocabulary(texts: Array, most: int) -> list[str]:
    """Return the commonest words, leaving out those in almost every row or almost none."""
    texts = texts[:: len(texts) // MOST_COUNTED_TEXTS + 1]
    counts = Counter(word for text in texts for word in words_of(text))
    least = max(LEAST_WORD_ROWS, len(texts) // 500)
    recurring = [word for word, count in counts.items() if least <= count <= len(texts) - least]
    return sorted(recurring, key=lambda word: (-counts[word], word))[:most]
