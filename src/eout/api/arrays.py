"""`learn(X, y)`: inputs and answers that are given apart, as scikit-learn takes them."""

from dataclasses import replace
from typing import Any

import numpy as np

from eout.core.errors import InputError
from eout.table.read import read_table
from eout.table.table import Table


def joined(data: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """If the target is the answers themselves, return one table, and options that name its last column."""
    y = given.get("target")
    if isinstance(y, str | bytes) or not hasattr(y, "__len__"):
        return data, given
    table, names = read_table(data), getattr(y, "columns", None)
    own = getattr(y, "name", None) if names is None else next(iter(names), None)
    wanted = [
        *([own] if own and isinstance(own, str) else []),
        "target",
        *(f"target {n}" for n in range(2, 99)),
    ]
    name = next(name for name in wanted if not table.match([name]))
    given = given | {"target": name}
    if isinstance(pair := given.get("test_data"), tuple) and len(pair) == 2:
        given["test_data"] = _with_answers(read_table(pair[0]), pair[1], name)
    return _with_answers(table, y, name), given


def _with_answers(table: Table, y: Any, name: str) -> Table:
    """Rows pair up by position, whatever their index says."""
    if len(shape := getattr(y, "shape", (len(y),))) > 1:
        if shape[1:] != (1,):
            raise InputError(f"The answers must be a single column, but have the shape {shape}.")
        y = np.asarray(y)[:, 0]
    if len(y) != table.n_rows:
        raise InputError(
            f"There are {table.n_rows:,} rows and {len(y):,} answers. Give one for each row, or a column's name."
        )
    answers = read_table(y.reset_index(drop=True).to_frame(name) if hasattr(y, "reset_index") else {name: y})
    columns = {**{each: table.column(each) for each in table.names}, name: answers.column(answers.names[0])}
    categorical = table.categorical | answers.categorical
    return replace(table, columns=columns, rows=None, categorical=categorical, headerless=False, memo={})
