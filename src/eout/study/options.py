"""The options of a study, checked before any work starts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from eout.core.errors import InputError
from eout.core.text import listed
from eout.table.read_options import ReadOptions
from eout.tasks import METRICS, TASKS

PREFERENCES = ("simple", "accurate", "readable")
COLUMN_LISTS = ("drop", "use", "series", "increasing", "decreasing", "by")
DEFAULT_TEST_SIZE = 0.2
MOST_FOLDS = 100
MOST_QUANTILES = 99


@dataclass
class Options:
    """See `eout.learn`. Lists and pairs may be given in Python's way or as typed on the command line."""

    target: str
    test_size: float | None = None
    test_data: Any = None
    keep_sealed: bool = False
    folds: int | None = None
    group: str | None = None
    time: str | None = None
    series: Sequence[str] = ()
    horizon: int | None = None
    weight: str | None = None
    exposure: str | None = None
    drop: Sequence[str] = ()
    use: Sequence[str] = ()
    type: Mapping[str, str] = field(default_factory=dict)
    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    quote: str | None = None
    header: int | str | None = None
    missing: Any = ()
    task: str | None = None
    classes: Sequence[Any] | None = None
    positive: Any = None
    metric: str | None = None
    cost: tuple[float, float] | None = None
    quantiles: Sequence[float] | None = None
    models: Sequence[str] | None = None
    prefer: str = "simple"
    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()
    max_columns: int | None = None
    baselines: Mapping[str, Any] = field(default_factory=dict)
    by: Sequence[str] = ()
    population: Any = None
    budget: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.target is None:
            raise InputError("Name the column to predict with --target.")
        self.target = str(self.target)
        for name in COLUMN_LISTS:
            setattr(self, name, tuple(map(str, _as_list(getattr(self, name)))))
        self.baselines = {} if self.baselines is None else self.baselines
        if not isinstance(self.baselines, Mapping):
            raise InputError('baselines takes a dict of named estimators, such as {"mine": pipeline}.')
        self.type = _as_types(self.type)
        self.classes = None if self.classes is None else _comma_list(self.classes)
        self.missing = self.reading.missing
        self._check_rows()
        self._check_objective()
        self._check_effort()

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(self.sheet, self.separator, self.encoding, self.quote, self.header, self.missing)

    def _check_rows(self) -> None:
        if self.test_size is not None:
            if self.test_data is not None:
                raise InputError("Give --test-size or --test-data, not both.")
            if not (isinstance(self.test_size, Real) and 0 <= self.test_size < 1):
                raise InputError(f"--test-size must be at least 0 and under 1, got {self.test_size!r}.")
        if self.folds is not None and not (
            isinstance(self.folds, Integral) and 1 <= self.folds <= MOST_FOLDS
        ):
            raise InputError(f"--folds must be a whole number from 1 to {MOST_FOLDS}, got {self.folds!r}.")

        if self.time is None and (self.series or self.horizon is not None):
            raise InputError(f"--{'series' if self.series else 'horizon'} needs --time, the column of dates.")
        for option, count in ("--horizon", self.horizon), ("--max-columns", self.max_columns):
            if count is not None and not (isinstance(count, Integral) and count >= 1):
                raise InputError(f"{option} must be a whole number, 1 or more, got {count!r}.")

    def _check_objective(self) -> None:
        if self.task is not None:
            self.task = one_of("--task", self.task, list(TASKS))
        if self.classes is not None:
            if self.task not in (None, "classification"):
                raise InputError(f"--classes keeps some classes, so it cannot go with --task {self.task}.")
            self.task = "classification"
        if self.metric is not None:
            self.metric = one_of(
                "--metric", self.metric, [name for name, each in METRICS.items() if each.is_a_goal]
            )
        if self.task is None and self.metric == "deviance":
            self.task = "count"
        if self.quantiles is not None:
            self.quantiles = _as_levels(self.quantiles)
        if self.cost is not None:
            self.cost = _as_costs(self.cost)
        elif self.metric == "cost":
            raise InputError("--metric cost needs the two costs: add --cost MISS:FALSE_ALARM.")

    def _check_effort(self) -> None:
        self.prefer = one_of("--prefer", self.prefer, PREFERENCES)
        if self.models is not None:
            self.models = [_tidied(name) for name in _comma_list(self.models) or [""]]
        if self.budget is not None and not (isinstance(self.budget, Real) and self.budget > 0):
            raise InputError(f"--budget must be a positive number of seconds, got {self.budget!r}.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(f"--seed must be a whole number, 0 or more, got {self.seed!r}.")
        self.seed = int(self.seed)


def _as_list(items: Any) -> list[Any]:
    if items is None:
        return []
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def _comma_list(items: Any) -> list[Any]:
    if isinstance(items, str):
        return [item.strip() for item in items.split(",") if item.strip()]
    return _as_list(items)


def _tidied(name: Any) -> str:
    return str(name).strip().lower().replace("-", "_").replace(" ", "_")


def one_of(option: str, given: Any, choices: Sequence[str]) -> str:
    name = _tidied(given)
    if name not in choices:
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(name, choices, n=1))
        raise InputError(f"{option} cannot be {given!r}.{hint} The choices are {listed(choices, 20)}.")
    return name


def _as_types(given: Any) -> dict[str, str]:
    if isinstance(given, Mapping):
        return {str(name): str(kind) for name, kind in given.items()}
    pairs = [str(item).rpartition("=") for item in _as_list(given)]
    if not all(name and kind for name, _, kind in pairs):
        raise InputError("--type takes COLUMN=KIND, such as --type zip=category.")
    return {name: kind.strip().lower() for name, _, kind in pairs}


def _as_levels(given: Any) -> list[float]:
    try:
        levels = sorted(set(map(float, _comma_list(given))))
    except (TypeError, ValueError):
        levels = []
    if not (0 < len(levels) <= MOST_QUANTILES and all(0 < level < 1 for level in levels)):
        raise InputError(
            f"--quantiles takes up to {MOST_QUANTILES} numbers between 0 and 1, such as 0.1,0.9; got {given!r}."
        )
    return levels


def _as_costs(given: Any) -> tuple[float, float]:
    try:
        miss, false_alarm = map(float, given.split(":") if isinstance(given, str) else given)
    except (TypeError, ValueError):
        miss = false_alarm = math.nan
    if not (0 < miss < math.inf and 0 < false_alarm < math.inf):
        raise InputError(f"--cost takes two positive numbers, MISS:FALSE_ALARM, such as 5:1; got {given!r}.")
    return miss, false_alarm
