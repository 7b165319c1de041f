"""Lists and objects as columns: `user.age` for a field, `scores[0]` for a position, `tags=red` for a tag.

A name says where its values are, so the training table's names give new rows the same columns.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from eout.core.errors import InputError
from eout.table.cells import plain_cell, shown
from eout.table.names import tidy

NESTED = (Mapping, list, tuple, set, frozenset, np.ndarray)
LEAST_ROWS = 10  # A rarer part teaches nothing, and its name could give a row away.
MOST_PARTS = 5000
_MOST_DEPTH = 20

Plan = dict[str, list[str]]  # The columns that take the place of each nested one.


def holds_nested(values: Iterable[Any]) -> bool:
    return any(issubclass(kind, NESTED) for kind in set(map(type, values)))


def known_parts(names: Collection[str], like: Sequence[str]) -> Plan:
    """Return the training table's columns that are not among `names`, but are parts of one of them."""
    plan: Plan = defaultdict(list)
    others = set(names).difference(like)
    for part in like if others else ():
        if part not in names and (parents := others.intersection(_parents(part))):
            plan[max(parents)].append(part)
    return dict(plan)


def _parents(part: str) -> list[str]:
    return [part[:end] for end, letter in enumerate(part) if letter in ".[="]


class NestedParts:
    """Finds the parts of a training column, from any number of batches."""

    def __init__(self, name: str) -> None:
        self.name, self.counts, self.n_rows = name, Counter[str](), 0

    def add(self, values: Sequence[Any]) -> "NestedParts":
        self.n_rows += len(values)
        self._count(self.name, list(map(_container, values)), 0)
        return self

    def parts(self) -> list[str]:
        least = min(LEAST_ROWS, self.n_rows / 2)
        common = {part for part, count in self.counts.most_common(MOST_PARTS) if count >= least}
        return [part for part in self.counts if part in common]

    def _count(self, name: str, values: Sequence[Any], depth: int) -> None:
        if depth > _MOST_DEPTH:
            raise InputError(f"Column {shown(self.name)} is nested more than {_MOST_DEPTH} levels deep.")
        if not holds_nested(values):
            self.counts[name] += sum(value is not None for value in values)
            return
        inner: defaultdict[str, list[Any]] = defaultdict(list)
        for value in values:
            if isinstance(value, NESTED):
                items, tags = _contents(value)
                self.counts.update(name + tag for tag in sorted(tags or ()))
                for step, item in items.items():
                    inner[step].append(item)
            elif plain_cell(value) is not None:
                self.counts[name] += 1
        for step, items_there in inner.items():
            self._count(name + step, items_there, depth + 1)


def expand(name: str, values: Sequence[Any], parts: Sequence[str]) -> dict[str, list[Any]]:
    """Return these parts of a column. What a row lacks is missing, but a tag that its list lacks is 0."""
    found: dict[str, list[Any]] = {}
    _expand(name, list(map(_container, values)), parts, found)
    return {part: found.get(part) or [None] * len(values) for part in parts}


def _expand(name: str, values: list[Any], parts: Sequence[str], found: dict[str, list[Any]]) -> None:
    if not holds_nested(values):
        found[name] = values
        return
    found[name] = [None if isinstance(value, NESTED) else value for value in values]
    contents = [_contents(value) if isinstance(value, NESTED) else ({}, None) for value in values]
    for part in parts:
        if (step := part[len(name) :]).startswith("="):
            found[part] = [None if tags is None else int(step in tags) for _, tags in contents]
    steps = {name + step for step in set().union(*(items for items, _ in contents))}
    inner: Plan = defaultdict(list)
    for part in parts:
        for child in steps.intersection([part, *_parents(part)]):
            inner[child].append(part)
    for child, below in inner.items():
        step = child[len(name) :]
        _expand(child, [items.get(step) for items, _ in contents], below, found)


def _container(value: Any) -> Any:
    """A lone value among lists is a list of one."""
    return value if isinstance(value, NESTED) else None if plain_cell(value) in (None, "") else [value]


def _contents(value: Any) -> tuple[dict[str, Any], set[str] | None]:
    """Return what a list or an object holds, under the ending of each part's name, and a list's tags."""
    if not isinstance(value, Mapping):
        value = value.reshape(value.shape or 1).tolist() if isinstance(value, np.ndarray) else list(value)
        if value and all(type(item) is tuple and len(item) == 2 and type(item[0]) is str for item in value):
            value = dict(value)  # As Arrow gives a map.
    if isinstance(value, Mapping):
        return {_step(".", str(key)): item for key, item in value.items()}, None
    if all(item is None or isinstance(item, str) for item in value):
        return {}, {_step("=", item) for item in value if item}
    return dict(zip(_positions(min(len(value), MOST_PARTS)), value, strict=False)), set()


@lru_cache(2**14)
def _step(mark: str, text: str) -> str:
    return mark + tidy(text)


@lru_cache(64)
def _positions(count: int) -> list[str]:
    return [f"[{position}]" for position in range(count)]
