"""The n-grams of texts: words, pairs of words, and runs of characters. Each is known only by a hash."""

from collections.abc import Iterator
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from scipy import sparse

from eout.core.arrays import Array
from eout.core.hashing import scramble
from eout.model.words import IDEOGRAPH, N_CODE_POINTS, OTHER, character_kinds, folded

LONGEST_WORD_RUN = 2
LONGEST_CHARACTER_RUN = 4
CHUNK_CHARACTERS = 2**16  # Keeps the temporaries in cache.
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Counts(NamedTuple):
    """How often an n-gram occurs in a text, for each such pair, in the order of the hashes."""

    hashes: Array  # Odd for words and their pairs, and even for characters.
    rows: Array
    counts: Array
    n_rows: int


def count_ngrams(texts: Array, word_limit: int, character_limit: int) -> Iterator[Counts]:
    """Yield the counts for some texts at a time. Each limit says how many characters of a text are read."""
    chunk, size = [], 0
    for text in texts:
        chunk.append(f" {' '.join(normalize('NFC', text[:word_limit]).split())} " if text else "")
        if (size := size + len(chunk[-1]) + 1) >= CHUNK_CHARACTERS:
            yield _count(chunk, character_limit)
            chunk, size = [], 0
    if chunk or not len(texts):
        yield _count(chunk, character_limit)


def tfidf(texts: Array, limits: Array, hashes: Array, weights: Array) -> sparse.csr_array:
    """Return (1 + log count) * weight for each of the sorted `hashes`, scaled to rows of length 1."""
    blocks = []
    for found, rows, counts, n_rows in count_ngrams(texts, *limits):
        first, last = found.searchsorted(hashes), found.searchsorted(hashes, "right")
        sizes = last - first
        starts = np.concatenate([[0], sizes.cumsum()])
        known = np.arange(starts[-1]) + np.repeat(first - starts[:-1], sizes)
        rows, values = rows[known], (1 + np.log(counts[known])) * np.repeat(weights, sizes)
        values /= np.sqrt(np.bincount(rows, values**2, n_rows))[rows]
        cells = values.astype(np.float32), rows, starts.astype(np.int32)
        blocks.append(sparse.csc_array(cells, shape=(n_rows, len(hashes))).tocsr())
    return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")


def _count(texts: list[str], character_limit: int) -> Counts:
    points, rows = _code_points(list(map(folded, texts)))
    words, starts = _words(points)
    keys = list(_keys(words, rows[starts], LONGEST_WORD_RUN, 1))
    points, rows = _code_points([text[:character_limit] for text in texts])
    # Characters keep their case, which tells of shouting and of names.
    # With all digits alike, characters show the shape of a number and cannot spell it out.
    characters = scramble(np.where((points >= ord("0")) & (points <= ord("9")), ord("0"), points))
    pairs = np.sort(np.concatenate([*keys, *_keys(characters, rows, LONGEST_CHARACTER_RUN, 0)]))
    firsts = np.flatnonzero(np.diff(pairs, prepend=~pairs[:1]))
    counts, pairs = np.diff(firsts, append=len(pairs)), pairs[firsts]
    return Counts((pairs >> 32).astype(np.uint32), pairs.astype(np.int32), counts, len(texts))


def _code_points(texts: list[str]) -> tuple[Array, Array]:
    """Return the texts' characters end to end, and the row of each."""
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    return points, np.repeat(np.arange(len(texts), dtype=np.uint64), list(map(len, texts)))


def _words(points: Array) -> tuple[Array, Array]:
    """Return the hash of each word, and where it starts."""
    kinds = character_kinds()[np.minimum(points, N_CODE_POINTS)]
    inside, alone = kinds != OTHER, kinds == IDEOGRAPH
    is_start = inside & (alone | np.roll(alone | ~inside, 1))
    starts, positions = np.flatnonzero(is_start), np.flatnonzero(inside)
    offsets = positions - starts[np.cumsum(is_start[positions]) - 1]
    letters = scramble(offsets << 32 | points[positions])
    return np.add.reduceat(letters, np.flatnonzero(offsets == 0)), starts


def _keys(symbols: Array, rows: Array, longest: int, last_bit: int) -> Iterator[Array]:
    """Yield, for each length, every run of symbols within a row: its hash in the high half, and its row."""
    hashes = np.zeros(len(symbols) + 1, dtype=np.uint64)
    for before in range(longest):
        hashes = (hashes[:-1] + symbols[before:]) * MULTIPLIER
        first_rows = rows[: len(hashes)]
        yield (hashes >> 33 << 33 | last_bit << 32 | first_rows)[first_rows == rows[before:]]
