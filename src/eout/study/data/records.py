"""Hashes of training records, by which a model recognises them when they come back as test rows."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from eout.core.arrays import Array
from eout.core.hashing import float_bits, scramble
from eout.model.inputs import Inputs
from eout.study.data.duplicates import chance_of_a_match

MOST_CHANCE_MATCHES = 0.01  # Of new rows. Past this, a match is no sign of a copy.
MOST_COMPARED_ROWS = 5000


def record_hashes(inputs: Inputs, y: Array, numbers: Iterable[Array] | None = None) -> Array:
    """Hash each row. `numbers` holds the exact columns of inputs that were packed."""
    hashes = np.zeros(len(y), dtype=np.uint64)
    for column in _columns(inputs, y, numbers):
        hashes = scramble(hashes + column)
    return hashes


def distinctive_records(
    inputs: Inputs, y: Array, numbers: Iterable[Array], first_occurrences: Array
) -> Array:
    """Return the sorted hashes of the records, or none if a fresh row could well equal one by chance."""
    originals = np.flatnonzero(first_occurrences == np.arange(len(y)))
    rows = originals[:: len(originals) // MOST_COMPARED_ROWS + 1]
    if chance_of_a_match(list(_columns(inputs.take(rows), y[rows]))) * len(originals) > MOST_CHANCE_MATCHES:
        return np.empty(0, dtype=np.uint64)
    return np.sort(record_hashes(inputs, y, numbers))


def _columns(inputs: Inputs, y: Array, numbers: Iterable[Array] | None = None) -> Iterator[Array]:
    """Yield each input and the target as 64 bits a row."""
    for values in chain(inputs.numbers.T if numbers is None else numbers, [y]):
        yield float_bits(values)
    for codes in (*inputs.codes.T, *np.packbits(inputs.words, 1).T):
        yield codes.astype(np.uint64)
