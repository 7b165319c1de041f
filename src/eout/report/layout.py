"""Blocks of plain text, wrapped for the terminal and safe to print."""

import shutil
import textwrap
from collections.abc import Iterable
from typing import Any

from eout.core.text import counted, listed, printable
from eout.report.sentences import Json

WIDEST = 100
MOST_NAMES = 30
MOST_NOTES = 12
INPUT_HEADINGS = {"number": "numbers", "category": "categories", "date": "dates", "text": "text"}


def column_lines(result: Json) -> list[str]:
    lines = []
    for kind, heading in INPUT_HEADINGS.items():
        if names := [
            column["name"] for column in result["columns"] if column["used"] and column["type"] == kind
        ]:
            lines.append(f"{heading}: {listed(names, MOST_NAMES)}")
    unused = [f"{column['name']} ({column['reason']})" for column in result["columns"] if not column["used"]]
    lines += [f"left out: {listed(unused, MOST_NAMES)}"] if unused else []
    return lines + kept_lines(result)


def kept_lines(result: Json) -> list[str]:
    """Say what the model file tells of the table, besides weights and averages."""
    if not (kept := result.get("kept")):
        return []
    labels = [
        entry["column"] + (f" ({entry['rare']:,} with under 10 rows)" if entry["rare"] else "")
        for entry in sorted(kept["labels"], key=lambda entry: not entry["rare"])
    ]
    things: list[Any] = [
        kept["rows"] and f"{counted(kept['rows'], 'training row')}, whole, so guard it as you do the table",
        kept["series"] and "the latest values of each series",
        labels and f"the labels of {listed(labels, MOST_NAMES)}",
        kept["words"] and f"the common words of {listed(kept['words'], MOST_NAMES)}",
    ]
    return [f"The model file must keep {'; and '.join(filter(None, things))}."] if any(things) else []


def first_notes(notes: list[str]) -> list[str]:
    more = len(notes) - MOST_NOTES
    return notes[:MOST_NOTES] + ([f"... and {more} more; --json lists them all."] if more > 0 else [])


def section(title: str, items: list[str]) -> list[str]:
    return [title, *wrap(items, "  ", "    ")] if items else []


def wrap(paragraphs: Iterable[str], first_indent: str = "", indent: str = "  ") -> list[str]:
    wrapper = textwrap.TextWrapper(
        max(40, min(WIDEST, shutil.get_terminal_size((WIDEST, 0)).columns)),
        first_indent,
        indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line for paragraph in paragraphs for line in wrapper.wrap(printable(paragraph))]


def join_blocks(*blocks: list[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)
