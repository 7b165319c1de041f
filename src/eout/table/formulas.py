"""Text that a spreadsheet would run as a formula gets a leading apostrophe in CSV, and loses it again."""

import re

from eout.core.text import counted
from eout.table.cells import shown

# Leading apostrophes count too, so that text which already has one survives the round trip.
_RISKY = re.compile(r"'*(?:[\t\r]|\s*[=@+-])")
_HARMLESS = re.compile(r"[+-](?:[0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?)?")


def _is_risky(text: str) -> bool:
    return _RISKY.match(text) is not None and not (len(text) < 400 and _HARMLESS.fullmatch(text.lstrip("'")))


class Guard:
    """Protects cells unless they are wanted `verbatim`, and counts those that it changed."""

    def __init__(self, verbatim: bool = False) -> None:
        self.verbatim, self.n_changed, self.example = verbatim, 0, ""

    def __call__(self, texts: list[str | None]) -> list[str | None]:
        risky = set() if self.verbatim else {text for text in set(texts) if text and _is_risky(text)}
        if not risky:
            return texts
        self.n_changed += sum(map(risky.__contains__, texts))
        self.example = self.example or min(risky)
        return [f"'{text}" if text in risky else text for text in texts]

    def notes(self) -> list[str]:
        if not self.n_changed:
            return []
        return [
            f"Put an apostrophe before {counted(self.n_changed, 'cell')} that a spreadsheet would run as a "
            f"formula, such as {shown(self.example)}. For a program, use --verbatim, or write Parquet."
        ]


def restore(text: str) -> str:
    return text[1:] if text[:1] == "'" and _is_risky(text) else text
