"""A clustering as plain data: the contents of result.json."""

import numpy as np

from eout.core.arrays import Array
from eout.unsupervised.axes import principal_coordinates
from eout.unsupervised.cluster_profiles import Json
from eout.unsupervised.dip_test import CLEAR
from eout.unsupervised.documents import Documents
from eout.unsupervised.rows import TableRows
from eout.unsupervised.space import (
    RESAMPLED_SHARE,
    RESAMPLES,
    Clustering,
    distances_from_means,
    explained,
    some_rows,
)

PICTURED_ROWS = 1000
TYPICAL_ROWS = 3


def largest_first(found: Clustering) -> Clustering:
    """Number the clusters by size, and drop any that has no rows."""
    sizes = np.bincount(found.labels)
    order = np.argsort(-sizes, kind="stable")
    return found._replace(
        labels=order.argsort()[found.labels], stability=found.stability[order[sizes[order] > 0]]
    )


def summarise(items: TableRows | Documents, found: Clustering, is_given: bool, seed: int) -> Json:
    labels, X = found.labels, found.space.X
    sizes = np.bincount(labels).tolist()
    k = len(sizes)
    traits = items.cluster_profiles(labels) if k > 1 else [[]]
    members = np.split(np.lexsort((distances_from_means(X, labels), labels)), np.cumsum(sizes)[:-1])
    return {
        "k": k,
        "data": items.title,
        "unit": items.unit,
        "rows": len(labels),
        "sampled_rows": found.n_sampled,
        "seed": seed,
        "k_given": is_given,
        "rule": found.rule,
        "suggested_k": found.suggested_k,
        "has_clusters": found.suggested_k > 1,
        "parts": found.n_parts,
        "explained": explained(X, labels),
        "stability": None if k == 1 else float(np.average(found.stability, weights=sizes)),
        "resampling": {"fits": RESAMPLES, "share": RESAMPLED_SHARE},
        "scores": [score._asdict() for score in found.scores],
        "clear_score": CLEAR if found.rule == "valleys" else None,
        "clusters": [
            {
                "cluster": cluster,
                "size": sizes[cluster],
                "share": sizes[cluster] / len(labels),
                "stability": None if k == 1 else float(found.stability[cluster]),
                "traits": traits[cluster],
                "typical": [items.name(row) for row in members[cluster][:TYPICAL_ROWS]],
            }
            for cluster in range(k)
        ],
        "projection": _projection(X, labels, seed),
        "columns": items.columns,
        "notes": [*items.notes, *filter(None, [found.space.note])],
    }


def _projection(X: Array, labels: Array, seed: int) -> Json:
    """Return a sample of the rows on its first two principal axes."""
    rows = some_rows(len(X), PICTURED_ROWS, np.random.default_rng(seed))
    sample = X[rows].astype(np.float64)
    coordinates = principal_coordinates(sample, 2)
    x, y = np.pad(coordinates, [(0, 0), (0, 2 - coordinates.shape[1])]).T.round(3).tolist()
    share = min(1.0, float(coordinates.var(axis=0).sum() / (sample.var(axis=0).sum() or 1)))
    return {"explained": share, "row": rows.tolist(), "x": x, "y": y, "cluster": labels[rows].tolist()}
