"""Polars hangs in a forked child whose parent has used it, because its threads are gone."""

import os
import sys
from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40


def _was_forked() -> bool:
    """Ask Linux about a fork that came before this module was imported."""
    try:
        flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    except OSError:
        return False
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


_inherited = "polars" in sys.modules and _was_forked()


def _note_fork() -> None:
    global _inherited
    _inherited = "polars" in sys.modules


def polars_is_safe() -> bool:
    return not _inherited


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
