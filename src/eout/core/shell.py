"""Commands as a user would type them."""

import re
import shlex
import sys
from collections.abc import Iterable


def shell_line(words: Iterable[str]) -> str:
    """Join words for this system's shell: sh, or cmd.exe on Windows."""
    return " ".join(map(cmd_quote if sys.platform == "win32" else shlex.quote, words))


def cmd_quote(word: str) -> str:
    """cmd.exe knows only double quotes.

    >>> print(cmd_quote("table.csv"), cmd_quote("my table.csv"), cmd_quote("a&b"))
    table.csv "my table.csv" "a&b"
    """
    if re.fullmatch(r"[\w./\\:+-]+", word):
        return word
    # The program reads a backslash before a quote as an escape, unless it is doubled.
    return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'
