"""Manifests of earlier formats, rewritten as the current one so that they predict as they did."""

import copy
from typing import Any


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a manifest in the current format. The given one is left as it is, since its id hashes it."""
    return _from_version_1(copy.deepcopy(manifest)) if manifest["version"] == 1 else manifest


def _from_version_1(manifest: dict[str, Any]) -> dict[str, Any]:
    columns = manifest["model"]["schema"]["columns"]
    for column in columns:
        column["dates"] |= {"zone": "UTC", "first_year": 1950}
    for rule in (described["numbers"] for described in (*columns, manifest["model"]["target"])):
        high = 1.0 if rule["size"] <= 1 else min(4 * rule["size"], 1e300)  # Only the median was stored.
        rule |= {"low": 0.0, "high": high, "decimals": not rule["whole"], "abbreviated": False, "missing": []}
    return manifest | {"version": 2}
