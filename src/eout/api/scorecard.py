"""What `eout.score` and `eout.evaluate` return, and the folder that it is saved in."""

import copy
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eout.api.folder import REPORT_NAME, RESULT_NAME, check_writable, locked, to_json, writing_texts
from eout.api.notebook import framed
from eout.api.overwriting import holds_text, refuse_foreign
from eout.report.page import render_page
from eout.report.scorecard import PAGE_MARK, outline, outline_text


@dataclass(frozen=True, repr=False)
class Scorecard:
    """Scores with their intervals. Print it for a summary."""

    _summary: dict[str, Any]
    _input_files: list[Path]

    def __repr__(self) -> str:
        return outline_text(outline(self._summary))

    def _repr_html_(self) -> str:
        return framed(self._page())

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with `--json`."""
        return copy.deepcopy(self._summary)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write result.json and report.html into `folder`. Without `overwrite`, they replace only their like."""
        folder = check_report_folder(folder, self._input_files, overwrite)
        texts = {RESULT_NAME: to_json(self._summary), REPORT_NAME: self._page()}
        with locked(folder), writing_texts(folder, texts):
            pass

    def _page(self) -> str:
        return render_page({"outline": outline(self._summary), "mark": PAGE_MARK}, "scorecard.html")


def check_report_folder(folder: str | os.PathLike[str], inputs: list[Path], overwrite: bool) -> Path:
    """A study's files have the same names, and are not replaced unasked."""
    check_writable(folder := Path(folder).expanduser(), inputs)
    if not overwrite:
        refuse_foreign(
            folder / RESULT_NAME, lambda path: json.loads(path.read_bytes())["kind"] in ("score", "evaluate")
        )
        refuse_foreign(folder / REPORT_NAME, holds_text(f'<footer id="{PAGE_MARK}"'))
    return folder
