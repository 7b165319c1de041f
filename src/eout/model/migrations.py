"""Manifests of earlier formats, rewritten as the current one so that they predict as they did."""

import copy
from typing import Any


def migrated(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a manifest in the current format. The given one is left as it is, since its id hashes it."""
    return _from_version_1(copy.deepcopy(manifest)) if manifest["version"] == 1 else manifest


def _from_version_1(manifest: dict[str, Any]) -> dict[str, Any]:
    return manifest | {"version": 2}
