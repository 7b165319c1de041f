"""What each column is for, and how the rows were drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.study.options import Options
from eout.table.columns import find_ids
from eout.table.inference.numbers import learn_numbers
from eout.table.keys import group_hashes
from eout.table.table import Table


@dataclass(frozen=True)
class Roles:
    """The columns that the options name, spelled as the table spells them."""

    target: str
    group: str | None
    time: str | None
    weight: str | None
    dropped: tuple[str, ...]
    kept: tuple[str, ...]
    types: dict[str, str]
    exposure: str | None = None
    series: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Table, options: Options) -> Self:
        def find(name: str | None, role: str) -> str | None:
            return None if name is None else table.find(str(name), role)

        def find_all(names: Sequence[str], role: str) -> tuple[str, ...]:
            """Take "a,b" as two names, unless a column has that one."""
            lists = ([name] if table.match([name]) else name.split(",") for name in names)
            return tuple(table.find(name.strip(), role) for names in lists for name in names)

        exposure = find(options.exposure, "--exposure")
        types = {table.find(name, "--type"): kind for name, kind in options.type.items()}
        roles = cls(
            table.find(options.target, "target"),
            find(options.group, "--group"),
            find(options.time, "--time"),
            find(options.weight, "--weight"),
            find_all(options.drop, "--drop"),
            find_all(options.use, "--use"),
            types if exposure is None else types | {exposure: "number"},
            exposure,
            tuple(dict.fromkeys(find_all(options.series, "--series"))),
        )
        roles._refuse_clashes()
        return roles

    def _refuse_clashes(self) -> None:
        named: dict[str, Sequence[str | None]] = {
            "--target": [self.target],
            "--group": [self.group],
            "--time": [self.time],
            "--weight": [self.weight],
            "--exposure": [self.exposure],
            "--drop": self.dropped,
            "--use": self.kept,
            "--series": self.series,
        }
        clashes = [("--target", other) for other in list(named)[1:]]
        clashes += [("--exposure", other) for other in ("--group", "--time", "--weight", "--drop")]
        clashes += [("--series", other) for other in ("--time", "--weight", "--drop")]
        for first, second in [*clashes, ("--use", "--drop"), ("--use", "--weight")]:
            for name in filter(None, named[first]):
                if name in named[second]:
                    raise InputError(f"The column {name!r} cannot be given to both {first} and {second}.")
        if self.target in self.types:
            raise InputError(f"{self.target!r} is the target: say what it is with --task, not --type.")


def record_columns(table: Table, roles: Roles) -> list[str]:
    """Return the columns in which duplicates agree, the target last. Ids may differ; dropped columns may not."""
    target = table.find(roles.target, "target")
    others = [name for name in table.names if name != target]
    ids = {*find_ids(table, others), *(name for name, kind in roles.types.items() if kind == "id")}
    ids -= {roles.group, roles.time, *roles.kept}
    return [*(name for name in others if name not in ids), target]


def group_numbers(table: Table, name: str) -> Array:
    return np.unique(group_hashes(table, table.find(name, "--group")), return_inverse=True)[1]


def read_weights(table: Table, name: str | None) -> Array:
    """Return each row's relative weight: 1, unless a column is named."""
    if name is None:
        return np.ones(table.n_rows)
    weights = given_weights(table, name := table.find(name, "--weight"))
    if not weights.any():
        raise no_weight(name)
    return weights / weights.max()


def given_weights(table: Table, name: str) -> Array:
    weights = learn_numbers(table, name)[1].values
    if len(bad := np.flatnonzero(~(weights >= 0))):
        fault = "negative" if weights[bad[0]] < 0 else "missing or not a number"
        raise InputError(f"The weight in {name!r} is {fault} at {table.where(int(bad[0]))} of {table.title}.")
    return weights


def no_weight(name: str | None) -> InputError:
    return InputError(f"Every weight in {name!r} is zero.")
