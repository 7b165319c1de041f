"""Which inputs the training columns yield: numbers, the date parts that vary, and the words that recur."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from eout.core.arrays import Array
from eout.model.inputs import DATE_PARTS, Schema, Source, words_of
from eout.model.words import folded, split_words, unspaced_letters
from eout.table.columns import Column

INPUT_KINDS = ("number", "category", "date", "text")
LEAST_WORD_ROWS = 10  # These words are stored and shown, so none may point to a few people.
LEAST_NGRAM_ROWS = 5  # A rarer one could tell what a single row said, and adds nothing to the accuracy.
MOST_WORDS = 1000
LEAST_WORDS = 300  # However many rows there are: the very commonest words say least.
MOST_WORD_CELLS = 20_000_000
MOST_COUNTED_TEXTS = 20_000
MOST_UNSPACED_LETTERS = 60_000  # Of the texts that are searched for words without spaces.
LONGEST_UNSPACED_WORD = 8
FRAGMENT_SHARE = 0.6  # Letters that go on in one way so often are only part of a word.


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
    wordy |= {c.name for c in columns if c.kind == "text" and c.name not in wordy and _recurs(values[c.name])}
    return Schema(
        tuple(c for c in columns if c.kind != "text" or c.name in wordy), tuple(numbers), tuple(words)
    )


def _varying_date_parts(seconds: Array) -> list[str]:
    known = seconds[~np.isnan(seconds)]
    return [part for part, of in DATE_PARTS.items() if len(known) and np.ptp(of(known)) > 0]


def _recurs(texts: Array) -> bool:
    """Say whether some word is common enough for the n-grams, which never spell it out."""
    texts = texts[:: len(texts) // MOST_COUNTED_TEXTS + 1]
    counts = Counter(word for text in texts for word in set(split_words(text)))
    least = max(LEAST_NGRAM_ROWS, len(texts) // 500)
    return any(least <= count <= len(texts) - least for count in counts.values())


def _vocabulary(texts: Array, most: int) -> list[str]:
    """Return the commonest words, leaving out those in almost every row or almost none."""
    texts = texts[:: len(texts) // MOST_COUNTED_TEXTS + 1]
    counts = Counter(word for text in texts for word in words_of(text))
    least = max(LEAST_WORD_ROWS, len(texts) // 500)
    counts.update(_unspaced_words(texts))
    recurring = [word for word, count in counts.items() if least <= count <= len(texts) - least]
    return sorted(recurring, key=lambda word: (-counts[word], word))[:most]


def _unspaced_words(texts: Array) -> dict[str, int]:
    """Return the runs of letters that recur as wholes where no space shows the words, and the texts with each.

    Only some of the texts are searched, so a count may be too low, but is never too high.
    """
    runs: list[tuple[int, list[str], int]] = []
    for row in np.random.default_rng(0).permutation(len(texts)).tolist():
        for letters in unspaced_letters(folded(texts[row][:2000])):
            runs += [(row, letters, start) for start in range(len(letters))]
        if len(runs) > MOST_UNSPACED_LETTERS:
            break
    counts: dict[tuple[str, ...], int] = {}
    fragments = set()
    for length in range(1, LONGEST_UNSPACED_WORD + 1):
        runs = [run for run in runs if run[2] + length <= len(run[1])]
        pieces = [(row, tuple(letters[start : start + length])) for row, letters, start in runs]
        seen = Counter(piece for _, piece in set(pieces))
        for piece, count in seen.items():
            if count >= LEAST_WORD_ROWS:
                counts[piece] = count
            if count >= FRAGMENT_SHARE * LEAST_WORD_ROWS:
                fragments |= {
                    p for p in (piece[1:], piece[:-1]) if count >= FRAGMENT_SHARE * counts.get(p, 0)
                }
        runs = [run for run, (_, piece) in zip(runs, pieces, strict=True) if piece in counts]
    words = {"".join(piece): count for piece, count in counts.items() if piece not in fragments}
    return {word: count for word, count in words.items() if len(word) > 1}
