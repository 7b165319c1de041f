"""Weighted polynomial fits around each query.

Terms are centred on the nearest row, so data far from the origin loses no digits, and a column that
is constant in a neighbourhood is exactly zero there.
"""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.vecmath import exp64

COLLINEAR = 1e-10  # A term is left out if the earlier ones explain all but this share of it,
TOO_FAR = 1e6  # or if the query lies this many variances out along it.
NO_WEIGHT = 1e-12


@kernel_part(inline=True)
def taper(reach: float, gaussian: bool) -> float:
    """Return the weight of a row that lies the fraction `reach` of the way to the last neighbour."""
    if gaussian:
        return exp64(-3.125 * reach * reach)  # The last neighbour is 2.5 deviations out.
    rest = max(1 - reach * reach * reach, 0.0)
    return rest * rest * rest


@kernel_part(reorder=True)
def dot(a: Array, b: Array, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += a[i] * b[i]
    return total


@kernel_part()
def solve(gram: Array, point: Array, size: int, ridge: float) -> None:
    """Replace `point` by gram^-1 point, without the terms that the neighbourhood cannot determine.

    Term 0 is the constant. The lower triangle is overwritten by its Cholesky factor, with 1 / diagonal.
    """
    total = gram[0, 0]
    for i in range(size):
        line = gram[i]
        for j in range(i):
            line[j] = (line[j] - dot(line, gram[j], j)) * gram[j, j]
        pivot = line[i] - dot(line, line, i) + (ridge if i else 0.0)
        offset = point[i] - dot(line, point, i)
        known = pivot > COLLINEAR * line[i] and offset * offset * total < TOO_FAR * pivot
        line[i] = pivot**-0.5 if known else 0.0
        point[i] = offset * line[i]
    for i in range(size - 1, -1, -1):
        point[i] *= gram[i, i]
        for j in range(i):
            point[j] -= gram[i, j] * point[i]


@kernel_part()
def weigh(distances: Array, rows: Array, k: int, weights: Array, gaussian: bool, out: Array) -> None:
    """Weigh k neighbours. If none would count, give up the taper."""
    radius = distances[k - 1]
    for attempt in range(2):
        total = 0.0
        for i in range(k):
            out[i] = weights[rows[i]]
            if attempt == 0 and radius > 0:
                out[i] *= taper(distances[i] / radius, gaussian)
            total += out[i]
        if total > NO_WEIGHT:
            break


@kernel_part()
def gather(X: Array, rows: Array, query: Array, degree: int, terms: Array, point: Array) -> int:
    """Fill `terms` (terms x neighbours), and `point` with the query's own. Return how many there are."""
    k, size = len(rows), 1
    point[0] = 1.0
    for i in range(k):
        terms[0, i] = 1.0
    for j in range(len(query) if degree else 0):
        center, varies = np.float64(X[rows[0], j]), False
        for i in range(k):
            terms[size, i] = X[rows[i], j] - center
            varies |= terms[size, i] != 0
        point[size] = query[j] - center
        size += varies
    for a in range(1, size if degree == 2 else 0):
        for b in range(1, a + 1):
            for i in range(k):
                terms[size, i] = terms[a, i] * terms[b, i]
            point[size] = point[a] * point[b]
            size += 1
    return size


@kernel_entry
def fit_neighbors(
    X: Array, targets: Any, queries: Array, neighbors: Any, ks: Array, shape: Any, scratch: Any, out: Array
) -> None:
    """Add each query's fitted value to `out` (ks x queries x outputs)."""
    values, offsets, row_weights = targets
    degree, gaussian, ridge = shape
    terms, gram, solution, weights, work = scratch
    for q in range(len(queries)):
        distances, rows = neighbors[0][q], neighbors[1][q]
        for step in range(len(ks)):
            k = ks[step]
            size = gather(X, rows[:k], queries[q], degree, terms, solution)
            weigh(distances, rows, k, row_weights, gaussian, weights)
            for a in range(size):
                for i in range(k):
                    work[i] = weights[i] * terms[a, i]
                for b in range(a + 1):
                    gram[a, b] = dot(work, terms[b], k)
            solve(gram, solution, size, ridge)
            # The fit is a weighted sum of the neighbours' targets, so one solve serves all outputs.
            for i in range(k):
                share = 0.0
                for a in range(size):
                    share += solution[a] * terms[a, i]
                for c in range(values.shape[1]):
                    out[step, q, offsets[rows[i]] + c] += share * weights[i] * values[rows[i], c]


@kernel_part(reorder=True)
def add_moments(x: Array, y: Array, weights: Array, frame: Any, gaussian: bool, sums: Array) -> None:
    """Add the weighted sums of u^0 .. u^4 and of y u^0 .. y u^2, where u = (x - center) * scale."""
    query, per_radius, center, scale = frame
    s0 = s1 = s2 = s3 = s4 = t0 = t1 = t2 = 0.0
    for i in range(len(x)):
        u = (x[i] - center) * scale
        w0 = weights[i] * taper(abs(x[i] - query) * per_radius, gaussian)
        w1 = w0 * u
        w2 = w1 * u
        s0, s1, s2, s3, s4 = s0 + w0, s1 + w1, s2 + w2, s3 + w2 * u, s4 + w2 * (u * u)
        t0, t1, t2 = t0 + w0 * y[i], t1 + w1 * y[i], t2 + w2 * y[i]
    for i, total in enumerate((s0, s1, s2, s3, s4, t0, t1, t2)):
        sums[i] += total


@kernel_part()
def find_window(x: Array, query: float, k: int) -> Any:
    """Return the slice of sorted `x` that holds the k nearest and all that tie with them, and its radius."""
    low, high = 0, len(x) - k
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if query - x[middle] > x[middle + k] - query else (low, middle)
    high = low + k
    radius = max(query - x[low], x[high - 1] - query)
    while low > 0 and query - x[low - 1] <= radius:
        low -= 1
    while high < len(x) and x[high] - query <= radius:
        high += 1
    return low, high, radius


@kernel_entry
def fit_windows(
    data: Any, queries: Array, places: Array, leave_out: bool, k: int, shape: Any, scratch: Any, out: Array
) -> None:
    """Fit around each query in one sorted column. `places` says where in it each query belongs.

    With `leave_out`, the query is the row at that place, which takes no part.
    """
    x, y, weights = data
    degree, gaussian = shape
    sums, gram, point = scratch
    for q in range(len(queries)):
        query = queries[q]
        low, high, radius = find_window(x, query, k + leave_out)
        place = min(max(places[q], low), high - 1)
        before = max(place - 1, low)
        center = x[before] if query - x[before] < abs(x[place] - query) else x[place]
        scale = 1 / radius if radius > 0 else 1.0
        for per_radius in (scale, 0.0):  # If no row would count, give up the taper.
            for i in range(len(sums)):
                sums[i] = 0.0
            frame, gap = (query, per_radius, center, scale), place if leave_out else high
            for start, stop in ((low, gap), (gap + 1, high)):
                add_moments(x[start:stop], y[start:stop], weights[start:stop], frame, gaussian, sums)
            if sums[0] > NO_WEIGHT:
                break
        for a in range(degree + 1):
            point[a] = point[a - 1] * (query - center) * scale if a else 1.0
            for b in range(a + 1):
                gram[a, b] = sums[a + b]
        solve(gram, point, degree + 1, 0.0)
        out[q] = dot(point, sums[5:], degree + 1)
