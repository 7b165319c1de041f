"""A clustering as plain data: the contents of result.json."""

import numpy as np

from eout.core.arrays import Array
from eout.unsupervised.axes import principal_coordinates
from eout.unsupervised.documents import Documents
from eout.unsupervised.rows import TableRows
from eout.unsupervised.search import CLEAR, RESAMPLED_SHARE, RESAMPLES, Clustering, choose_cut
from eout.unsupervised.traits import Json, inside_and_outside

PICTURED_ROWS = 1000
TYPICAL_ROWS = 3


def summarise(items: TableRows | Documents, found: Clustering, is_given: bool, seed: int) -> Json:
    labels, X = found.labels, items.space.X
    sizes = np.bincount(labels).tolist()
    k, whole = len(sizes), found.scan[0].solution.inertia
    traits = items.traits(labels) if k > 1 else [[]]
    distances, total = _distances_from_means(X, labels), _distances_from_means(X, labels * 0).sum()
    members = np.split(np.lexsort((distances, labels)), np.cumsum(sizes)[:-1])
    suggested = choose_cut(found.scan, items.space.is_text).k
    return {
        "k": k,
        "data": items.title,
        "unit": items.unit,
        "rows": len(labels),
        "sampled_rows": found.n_sampled,
        "seed": seed,
        "rule": "given" if is_given else "elbow" if items.space.is_text else "valleys",
        "suggested_k": suggested,
        "has_clusters": suggested > 1,
        "parts": found.n_parts,
        "valley": found.valley,
        "clear_valley": CLEAR,
        "explained": float(1 - distances.sum() / total) if total else 0.0,
        "stability": None if found.stability is None else float(np.average(found.stability, weights=sizes)),
        "resampling": {"fits": RESAMPLES, "share": RESAMPLED_SHARE},
        "scores": [
            {
                "k": cut.n_parts,
                "explained": 1 - cut.solution.inertia / whole if whole else 0.0,
                "valley": cut.valley,
                "groups": cut.k,
            }
            for cut in found.scan
        ],
        "clusters": [
            {
                "cluster": cluster,
                "size": sizes[cluster],
                "share": sizes[cluster] / len(labels),
                "stability": None if found.stability is None else float(found.stability[cluster]),
                "traits": traits[cluster],
                "typical": [items.name(row) for row in members[cluster][:TYPICAL_ROWS]],
            }
            for cluster in range(k)
        ],
        "projection": _projection(X, labels, seed),
        "columns": items.columns,
        "notes": list(items.notes),
    }


def _distances_from_means(X: Array, labels: Array) -> Array:
    means = (
        inside_and_outside(X, labels)[0] if labels.any() else X.mean(axis=0, keepdims=True, dtype=np.float64)
    )
    offsets = means.astype(X.dtype)[labels]
    offsets -= X
    return np.vecdot(offsets, offsets).astype(np.float64)


def _projection(X: Array, labels: Array, seed: int) -> Json:
    """Return a sample of the rows on its first two principal axes."""
    rows = np.sort(np.random.default_rng(seed).permutation(len(X))[:PICTURED_ROWS])
    sample = X[rows].astype(np.float64)
    coordinates = principal_coordinates(sample, 2)
    x, y = np.pad(coordinates, [(0, 0), (0, 2 - coordinates.shape[1])]).T.round(3).tolist()
    explained = min(1.0, float(coordinates.var(axis=0).sum() / (sample.var(axis=0).sum() or 1)))
    return {"explained": explained, "row": rows.tolist(), "x": x, "y": y, "cluster": labels[rows].tolist()}
