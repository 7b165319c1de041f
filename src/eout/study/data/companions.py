"""Tables that go with the training table: test data, and a population."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eout.study.options import Options
from eout.table.read import read_table
from eout.table.read_options import ReadOptions
from eout.table.table import Table


def read_companion(
    source: Any, table: Table, target: str, options: Options, expected: Sequence[str]
) -> Table:
    """A file of the table's own kind is taken to have been saved in the same way."""
    is_alike = isinstance(source, str | Path) and Path(source).suffix == Path(table.title).suffix
    reading = (
        ReadOptions(None, options.separator, options.encoding, options.quote, options.header)
        if is_alike
        else ReadOptions()
    )
    return read_table(
        source,
        expected=expected,
        like=table.names,
        target=target,
        options=reading,
        missing=table.missing,
        skip_blank_rows=True,
    )
