"""Sentences for the user, whose counts add up over the batches of a table."""

from typing import Any

from eout.core.text import counted


class Notes:
    """A key says what a note is about, and sorts it. The first wording holds, with the first example."""

    def __init__(self) -> None:
        self.wordings: dict[tuple[Any, ...], tuple[str, str]] = {}
        self.counts: dict[tuple[Any, ...], int] = {}

    def add(self, key: tuple[Any, ...], sentence: str) -> None:
        self.wordings.setdefault(key, (sentence, ""))

    def count(self, key: tuple[Any, ...], count: Any, noun: str, sentence: str) -> None:
        """Note `count` more of something. The total and the noun take the place of the sentence's first {}."""
        if count:
            self.wordings.setdefault(key, (sentence, noun))
            self.counts[key] = self.counts.get(key, 0) + int(count)

    def sentences(self) -> list[str]:
        return [
            sentence.replace("{}", counted(self.counts[key], noun), 1) if noun else sentence
            for key, (sentence, noun) in sorted(self.wordings.items())
        ]
