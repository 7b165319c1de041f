"""What is said of the words that a model leans on."""

from eout.report.sentences import Json

MOST_LINES = 6
WORDS_IN_LINE = 6


def word_lines(result: Json) -> list[str]:
    """Return a line for each text column and class, up to a few."""
    entries = result.get("words", [])
    lines = [
        f"{entry['column']}, towards {entry['towards']}: "
        + ", ".join(word["word"] for word in entry["words"][:WORDS_IN_LINE])
        for entry in entries[:MOST_LINES]
    ]
    if len(entries) > MOST_LINES:
        lines.append(f"The report has {len(entries) - MOST_LINES} more such lists.")
    return lines
