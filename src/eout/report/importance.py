"""What is said of the columns' importance."""

from typing import Any

from eout.core.text import listed
from eout.report.sentences import Json

FEW = 5
LEAST_SHARE_OF_FEW = 0.5
LEAST_NAMED_SHARE = 0.01


def importance_groups(importance: list[Json]) -> list[Json]:
    """Return one entry for each group of columns that move together."""
    groups: dict[str, dict[str, Any]] = {}
    for entry in importance:
        names = entry.get("group", [entry["column"]])
        name = " + ".join([*names[:3], *([f"{len(names) - 3} more"] if len(names) > 3 else [])])
        groups.setdefault(names[0], {**entry, "column": name, "share": 0.0})["share"] += entry["share"]
    return list(groups.values())


def spread_sentence(groups: list[Json]) -> str:
    """Warn against reading much into the top of the list, where that is due."""
    held = sum(group["share"] for group in groups[:FEW])
    if len(groups) > FEW and 0 < held < LEAST_SHARE_OF_FEW:
        share = f"{held:.0%}" if held >= 0.01 else "under 1%"
        return f"No few columns stand out: the top {FEW} account for {share} of what moves the predictions."
    if groups and not any(map(_is_clear, groups)):
        return "No column is shown to matter by itself: other rows could rank them differently."
    return ""


def importance_sentence(importance: list[Json]) -> str:
    groups = importance_groups(importance)
    top = [
        f"{group['column']} ({group['share']:.0%})"
        for group in groups[:FEW]
        if group["share"] >= LEAST_NAMED_SHARE
    ]
    warning = spread_sentence(groups)
    if not top or warning.startswith("No few"):
        return warning
    return f"The model leans most on {listed(top)}. {warning}".strip()


def _is_clear(group: Json) -> bool:
    return bool(group.get("low", 1) > 0)
