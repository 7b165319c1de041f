"""Histograms of gradients.

A row's gradient, its Hessian and a count of 1 are rounded to integers and packed in one word, so that
one addition updates a bin. Integer sums are exact: neither their order nor subtraction changes them.
Where one word is too coarse, further words ("limbs") carry more digits, and each takes its own pass.

Before the packed fields can overflow, bins are widened into two planes of running totals over each
column: the gradient, and the Hessian with the count in its low bits.
"""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.core.simd.vectors import item, lane, load, prefetch, running_sums, store

LANES = 8  # Each column's bins are padded to a multiple of this.
COUNT_BITS, HESSIAN_BITS, GRADIENT_BITS = 12, 12, 15  # For one row; the fields have room for PASS_ROWS.
GRADIENT_SHIFT = 2 * COUNT_BITS + HESSIAN_BITS
STORED_SHIFT = HESSIAN_BITS + 2
PASS_ROWS = 2**COUNT_BITS - 1
MAX_LIMBS = 3
ROWS_AHEAD = 40


@kernel_part(inline=True)
def pack(gradient: int, hessian: int, limb: int, n_limbs: int) -> int:
    """Return a limb as it is stored: in 32 bits, without the count or the room for sums."""
    gradient, hessian = gradient >> (GRADIENT_BITS * limb), hessian >> (HESSIAN_BITS * limb)
    if limb + 1 < n_limbs:
        gradient, hessian = gradient & (2**GRADIENT_BITS - 1), hessian & (2**HESSIAN_BITS - 1)
    return (gradient << STORED_SHIFT) + hessian


@kernel_part(inline=True)
def _spread(stored: int, count: int) -> int:
    hessian = stored & (2**STORED_SHIFT - 1)
    return ((stored >> STORED_SHIFT) << GRADIENT_SHIFT) + (hessian << COUNT_BITS) + count


@kernel_part()
def _add_rows(
    bins: Array, rows: Array, words: Array, count: int, codes: Array, starts: Array, first: int, last: int
) -> None:
    width = codes.shape[1]
    for i in range(len(rows)):
        ahead = item(rows, min(i + ROWS_AHEAD, len(rows) - 1))
        prefetch(codes, ahead * width + first)
        prefetch(codes, ahead * width + last - 1)
        prefetch(words, ahead)
        row = item(rows, i)
        word, column = _spread(item(words, row), count), first
        while column + 4 <= last:
            for step in range(4):
                bins[np.uint64(item(starts, column + step) + item(codes, row * width + column + step))] += (
                    word
                )
            column += 4
        for step in range(3):
            if column + step < last:
                bins[np.uint64(item(starts, column + step) + item(codes, row * width + column + step))] += (
                    word
                )


@kernel_part()
def add_up(
    rows: Array,
    words: Array,
    codes: Array,
    starts: Array,
    first: int,
    last: int,
    bins: Array,
    totals: Array,
    fresh: bool,
    sibling: Array,
    subtract: bool,
    search: Any,
) -> None:
    """Add rows to `totals`, or overwrite them if `fresh`, in the columns from `first` up to `last`.

    With `subtract`, take the same from `sibling`, which so turns from the parent's totals into its own.
    """
    plane = totals.shape[1]
    for start in range(0, max(len(rows), int(fresh)), PASS_ROWS):
        for limb in range(search.n_limbs):
            some = rows[start : start + PASS_ROWS]
            _add_rows(bins, some, words[limb], int(limb == 0), codes, starts, first, last)
            gradient_shift, hessian_shift = GRADIENT_BITS * limb, HESSIAN_BITS * limb + search.count_bits
            for column in range(first, last):
                place, end, before = item(starts, column), item(starts, column + 1), 0
                while place < end:
                    packed = running_sums(load(bins, place, LANES))
                    store(bins, place, packed & 0)
                    packed, before = packed + before, before + lane(packed, LANES - 1)
                    gradients = (packed >> GRADIENT_SHIFT) << gradient_shift
                    hessians = ((packed & (2**GRADIENT_SHIFT - 1)) >> COUNT_BITS) << hessian_shift
                    hessians = hessians | (packed & PASS_ROWS)
                    if subtract:
                        store(sibling, place, load(sibling, place, LANES) - gradients)
                        store(sibling, plane + place, load(sibling, plane + place, LANES) - hessians)
                    if not fresh:
                        gradients = gradients + load(totals, place, LANES)
                        hessians = hessians + load(totals, plane + place, LANES)
                    store(totals, place, gradients)
                    store(totals, plane + place, hessians)
                    place += LANES
            fresh = False


@kernel_part()
def merge(parts: Array, start: int, stop: int, totals: Array, sibling: Array, subtract: bool) -> None:
    """Do as `add_up` does, from the totals that each shard of the rows has added up."""
    for plane in range(2):
        for place in range(plane * totals.shape[1] + start, plane * totals.shape[1] + stop, LANES):
            total = load(parts, place, LANES)
            for shard in range(1, len(parts)):
                total = total + load(parts, shard * totals.size + place, LANES)
            store(totals, place, total)
            if subtract:
                store(sibling, place, load(sibling, place, LANES) - total)
