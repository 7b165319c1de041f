"""What a word is, in any script."""

import re
import unicodedata
from functools import cache

import numpy as np

from eout.core.arrays import Array

IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"  # Each is a word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese and Khmer: no space ends a word.
UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")
LEADING_VOWELS = "\u0e40-\u0e44\u0ec0-\u0ec4"  # Of Thai and Lao. They are no marks, but never stand alone.
TRAILING_VOWELS = "\u0e30\u0e32\u0e33\u0eb0\u0eb2\u0eb3"
UNMARKED_WORD = re.compile(rf"[{IDEOGRAPHS}]|[^\W_{IDEOGRAPHS}]+")  # Any combining mark ends it.
ASCII_WORD = re.compile("[a-z0-9]+")
N_CODE_POINTS = 0x20000  # All the higher ones count as this one, a letter.
OTHER, LETTER, IDEOGRAPH, MARK = range(4)


@cache
def character_kinds() -> Array:
    """Return the kind of each code point. Digits count as letters."""
    initials = "".join(map(unicodedata.category, map(chr, range(N_CODE_POINTS + 1))))[::2]
    categories = np.frombuffer(initials.encode(), dtype="S1")
    kinds = np.select([np.isin(categories, [b"L", b"N"]), categories == b"M"], [LETTER, MARK], OTHER)
    kinds[0x3040:0x3100] = kinds[0x3400:0xA000] = IDEOGRAPH
    kinds[0xFE00:0xFE10] = OTHER  # These only choose how an emoji is drawn.
    return kinds.astype(np.uint8)


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of a word in the spaced scripts, and of a letter with its marks in the others."""
    edges = np.flatnonzero(np.diff(character_kinds() == MARK)).reshape(-1, 2)
    mark = "[" + "".join(f"{chr(before + 1)}-{chr(last)}" for before, last in edges) + "]"
    letter = rf"[^\W_{IDEOGRAPHS}{UNSPACED}]"
    word = f"[{IDEOGRAPHS}]|{letter}+(?:{mark}+{letter}*)*"
    return re.compile(word), re.compile(rf"[{LEADING_VOWELS}]?\w(?:{mark}|[{TRAILING_VOWELS}])*")


def folded(text: str) -> str:
    """Return the text without case, and with one spelling of each accented letter."""
    return unicodedata.normalize("NFC", text.casefold())


def spaced_words(text: str) -> list[str]:
    """Return the words of a folded text, but for those in a script that is written without spaces."""
    return ASCII_WORD.findall(text) if text.isascii() else _patterns()[0].findall(text)


def unspaced_letters(text: str) -> list[list[str]]:
    """Return each stretch of a script that is written without spaces, as letters with their marks."""
    return [] if text.isascii() else [_patterns()[1].findall(run) for run in UNSPACED_RUN.findall(text)]


def split_words(text: str) -> list[str]:
    """Return a text's words. Where no space shows them, each pair of letters stands in."""
    text = folded(text)
    runs = unspaced_letters(text)
    pairs = ["".join(run[i : i + 2]) for run in runs if run for i in range(max(1, len(run) - 1))]
    return spaced_words(text) + pairs
