"""Manifests of earlier formats, rewritten as the current one so that they predict as they did."""

import copy
from collections.abc import Sequence
from typing import Any

from eout.core.arrays import Array


def migrated(manifest: dict[str, Any], arrays: Sequence[Array]) -> dict[str, Any]:
    """Return a manifest in the current format. The given one is left as it is, since its id hashes it."""
    return _from_version_1(copy.deepcopy(manifest), arrays) if manifest["version"] == 1 else manifest


def _from_version_1(manifest: dict[str, Any], arrays: Sequence[Array]) -> dict[str, Any]:
    columns = manifest["model"]["schema"]["columns"]
    for column in columns:
        column["dates"] |= {"zone": "UTC", "first_year": 1950}
    for rule in (described["numbers"] for described in (*columns, manifest["model"]["target"])):
        high = 1.0 if rule["size"] <= 1 else min(4 * rule["size"], 1e300)  # Only the median was stored.
        rule |= {"low": 0.0, "high": high, "decimals": not rule["whole"], "abbreviated": False, "missing": []}
    model = manifest["model"]
    model["schema"]["marks_end_words"] = True
    model |= {"missing": [], "quantiles": []}
    if model["band"]:
        model["band"] |= {"tails": [0.025], "spread": 0.0}
    for ensemble in filter(None, [model["ensemble"], model["band"] and model["band"]["stretch"]]):
        ensemble["exposure"] = None
        for part in (part for member in ensemble["members"] for part in member["parts"]):
            part["size"] = _size(
                part["kind"], {name: arrays[number] for name, number in part["arrays"].items()}
            )
    return manifest | {"version": 2}


def _size(kind: str, arrays: dict[str, Array]) -> dict[str, int]:
    match kind:
        case "linear":
            return {"coefficient": arrays["coef"].size}
        case "trees":
            return {"tree": len(arrays["sizes"]), "node": len(arrays["left"])}
        case "kernel":
            return {"training row": len(arrays["centres"])}
    return {"neighbour": int(arrays["k"]), "training row": len(arrays["X"])}
