"""Hashes of training records, by which a model recognises them when they come back as test rows."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import float_bits, scramble
from eout.model.inputs import Inputs, Schema
from eout.study.data.duplicates import chance_of_a_match

MOST_CHANCE_MATCHES = 0.01  # Of new rows. Past this, a match is no sign of a duplicate.
MOST_COMPARED_ROWS = 5000


def text_digests(schema: Schema, values: Mapping[str, Array]) -> Iterator[Array]:
    """Yield each text column as numbers that stand for all that its cells say, known words or not."""
    for name in (column.name for column in schema.columns if column.kind == "text"):
        texts = (text.encode(errors="surrogatepass") for text in values[name])
        digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
        yield np.frombuffer(digests, "<u8").astype(np.float64)


def record_hashes(inputs: Inputs, y: Array, digests: Iterable[Array]) -> Array:
    hashes = np.zeros(len(y), dtype=np.uint64)
    for column in _columns(inputs, y, chain(inputs.numbers.T, digests)):
        hashes = scramble(hashes + column)
    return hashes


def is_training_record(records: Array, inputs: Inputs, y: Array, digests: Iterable[Array]) -> Array:
    """Mark the rows whose hash is among a model's `records`."""
    if not len(records):
        return np.zeros(len(y), dtype=bool)
    hashes = record_hashes(inputs, y, digests)
    return records[records.searchsorted(hashes).clip(max=len(records) - 1)] == hashes


def distinctive_records(
    inputs: Inputs, y: Array, numbers: Iterable[Array], first_occurrences: Array
) -> Array:
    """Return the sorted hashes of the records, or none if a fresh row could well equal one by chance.

    `numbers` holds the exact columns of the inputs, which may be packed, and then the digests of the texts.
    """
    originals = np.flatnonzero(first_occurrences == np.arange(len(y)))
    hashes, sample = np.zeros(len(y), dtype=np.uint64), []
    for column in _columns(inputs, y, numbers):
        hashes = scramble(hashes + column)
        sample.append(column[originals[:: len(originals) // MOST_COMPARED_ROWS + 1]])
    is_distinctive = chance_of_a_match(sample) * len(originals) <= MOST_CHANCE_MATCHES
    return np.sort(hashes) if is_distinctive else np.empty(0, dtype=np.uint64)


def _columns(inputs: Inputs, y: Array, numbers: Iterable[Array]) -> Iterator[Array]:
    """Yield each input and the target as 64 bits a row."""
    yield from map(float_bits, chain(numbers, [y]))
    yield from (codes.astype(np.uint64) for codes in inputs.codes.T)
