"""Grouping the rows of a table, or the text files in a folder."""

import copy
import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from eout.api.folder import (
    REPORT_NAME,
    RESULT_NAME,
    check_result_files,
    check_writable,
    locked,
    to_json,
    writing_texts,
)
from eout.api.notebook import framed, notebook_progress
from eout.api.overwriting import column_names, refuse_foreign
from eout.core.arrays import Array
from eout.core.context import Context, count_threads
from eout.core.errors import InputError
from eout.core.files import input_files, refuse_overwriting
from eout.core.text import counted, printable
from eout.core.threads import serial_blas
from eout.model.file import MODEL_NAME
from eout.report.clusters import clusters_text
from eout.report.page import render_page
from eout.study.options import Options
from eout.table.formulas import Guard
from eout.table.read import read_table
from eout.table.read_options import ReadOptions
from eout.table.write import write_table
from eout.unsupervised.documents import Documents, list_files
from eout.unsupervised.rows import TableRows
from eout.unsupervised.search import find_clusters
from eout.unsupervised.summary import largest_first, summarise
from eout.unsupervised.topics import find_topics

CLUSTERS_NAME = "clusters.csv"
MOST_CLUSTERS = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Clusters:
    """Each row's cluster in `labels`, numbered from 0 for the largest. Print it for a summary."""

    labels: Array
    _summary: dict[str, Any]
    _cells: Callable[[], dict[str, Array]]
    _input_files: list[Path]

    @property
    def k(self) -> int:
        return self._summary["k"]

    def __repr__(self) -> str:
        return clusters_text(self._summary)

    def _repr_html_(self) -> str:
        return framed(render_page(self._summary, "clusters.html"))

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of result.json."""
        return copy.deepcopy(self._summary)

    def to_table(self) -> dict[str, Array]:
        """Return the columns of clusters.csv: the input's, or `file`, and then `cluster`."""
        cells, earlier = self._cells(), "cluster"
        while earlier in cells:
            earlier = f"earlier {earlier}"
        return {earlier if name == "cluster" else name: cells[name] for name in cells} | {
            "cluster": self.labels
        }

    def save(
        self, folder: str | os.PathLike[str], *, overwrite: bool = False, verbatim: bool = False
    ) -> None:
        """Write clusters.csv, result.json and report.html into `folder`. The keywords are those of `cluster`."""
        folder = Path(folder).expanduser()
        _check_output(folder, self._input_files, overwrite)
        texts = {
            RESULT_NAME: to_json(self._summary),
            REPORT_NAME: render_page(self._summary, "clusters.html"),
        }
        with locked(folder), writing_texts(folder, texts):
            write_table(self.to_table(), folder / CLUSTERS_NAME, guard := Guard(verbatim))
        for note in guard.notes():
            logging.getLogger("eout").warning("%s", printable(note))


def cluster(
    data: Any,
    k: int | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    drop: Sequence[str] = (),
    type: Mapping[str, str] | Sequence[str] | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    quote: str | None = None,
    header: int | str | None = None,
    missing: Any = (),
    overwrite: bool = False,
    verbatim: bool = False,
    lengths: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Clusters:
    """Group rows or documents with k-means, and say what sets each group apart and how stable it is.

    `data` is any table that `eout.learn` takes, or the path of a folder of text files. Without `k` the number
    of clusters is chosen, and is 1 if there are none. Each other keyword is the `eout cluster` option of the
    same name; see docs/unsupervised.md. No file is written unless `out` names a folder.

    >>> rng = np.random.default_rng(0)
    >>> found = cluster({"x": rng.normal([0] * 60 + [9] * 40), "y": rng.normal([0] * 60 + [9] * 40)})
    >>> found.k, np.bincount(found.labels)
    (2, array([60, 40]))
    """
    started, n_threads = time.monotonic(), count_threads(jobs)
    options = Options(target="", drop=drop, type=type or {}, seed=seed)  # type: ignore[arg-type]
    if k is not None and not (isinstance(k, int | np.integer) and 1 <= k <= MOST_CLUSTERS):
        raise InputError(f"--k must be a whole number from 1 to {MOST_CLUSTERS:,}, got {k!r}.")
    reading = ReadOptions(sheet, separator, encoding, quote, header, missing)
    files = input_files([data])  # For a folder, these are its Parquet files, which make one table.
    is_folder = isinstance(data, str | os.PathLike) and os.path.isdir(os.path.expanduser(data))
    folder = Path(data).expanduser() if is_folder and not files else None
    if folder is not None and (options.drop or options.type or reading.given()):
        raise InputError(
            f"--drop, --type and --{next(iter(reading.given()), 'sheet')} are for tables, and {folder} is a folder."
        )
    if folder is None and lengths:
        raise InputError("--lengths is for a folder of text files.")
    if folder is not None:
        files = list_files(folder, (CLUSTERS_NAME, RESULT_NAME, REPORT_NAME))
    inputs = [file.absolute() for file in files]
    if out is not None:
        _check_output(Path(out).expanduser(), inputs, overwrite)
    with notebook_progress(progress) as show, serial_blas():
        context = Context(n_threads, progress=show)
        context.report("Reading")
        items: Documents | TableRows
        if folder is not None:
            items = Documents(folder, files, lengths, context)
        else:
            items = TableRows(
                read_table(data, expected=options.drop, options=reading), options.drop, options.type, context
            )
        if (k or 1) > (n_rows := len(items.spaces[0].X)):
            raise InputError(f"Cannot make {k} clusters of {counted(n_rows, items.unit)}.")
        settings = k and int(k), options.seed, context
        found = (
            find_topics(items.spaces[0], *settings)
            if items.is_text
            else find_clusters(items.spaces, *settings)
        )
        found = largest_first(found)
        summary = summarise(items, found, k is not None, options.seed)
        if k is not None and summary["k"] < k:
            raise InputError(
                f"Cannot make {k} clusters of {counted(summary['k'], f'distinct {items.unit}')}."
            )
        result = Clusters(
            found.labels, summary | {"seconds": time.monotonic() - started}, items.cells, inputs
        )
        if out is not None:
            context.report("Saving")
            result.save(out, overwrite=overwrite, verbatim=verbatim)
    return result


def _check_output(folder: Path, inputs: list[Path], overwrite: bool) -> None:
    refuse_overwriting([folder / CLUSTERS_NAME], inputs)
    check_writable(folder, inputs)
    if (folder / MODEL_NAME).exists():
        raise InputError(
            f"The {RESULT_NAME} in {folder} belongs to a model. Choose another folder with --out."
        )
    if not overwrite:
        check_result_files(folder)
        has_result = (folder / RESULT_NAME).exists()
        refuse_foreign(
            folder / CLUSTERS_NAME, lambda path: has_result and column_names(path)[-1] == "cluster"
        )
