"""Polars hangs in a forked child whose parent has used it, because its threads are gone."""

import os
import sys

_inherited = False


def _note_fork() -> None:
    global _inherited
    _inherited = "polars" in sys.modules


def polars_is_safe() -> bool:
    return not _inherited


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
