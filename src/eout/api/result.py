"""What `eout.learn` returns."""

import copy
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eout.api.folder import check_folder, save_model
from eout.api.looks import Look, record_look
from eout.api.notebook import data_frame, framed
from eout.model.model import Model
from eout.report.page import render_page
from eout.report.terminal import study_text


@dataclass(frozen=True, repr=False)
class Result:
    """The tested `model`, and everything that the study found. Print it for a summary."""

    model: Model
    _look: Look | None
    _input_files: list[Path]

    def __repr__(self) -> str:
        return study_text(self.model.result)

    def _repr_html_(self) -> str:
        return framed(render_page(self.model.result))

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of result.json."""
        return copy.deepcopy(dict(self.model.result))

    @property
    def ladder(self) -> Any:
        """A data frame with a row for each model that was tried."""
        lines = self.model.result["ladder"]
        return data_frame({key: [line[key] for line in lines] for key in lines[0]})

    @property
    def importance(self) -> Any:
        """A data frame with a row for each column; see docs/explanations.md."""
        keys, entries = ("column", "share", "group", "loss_rise", "low", "high"), self.to_dict()["importance"]
        return data_frame({key: [entry.get(key) for entry in entries] for key in keys})

    def contributions(self, data: Any) -> Any:
        """Return a data frame of each column's push on each row, and "(base)". A row adds up to its prediction."""
        frame = data_frame(self.model.explain(data, base=True))
        if hasattr(frame, "index") and type(data) is type(frame):
            frame.index = data.index
        return frame

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write model.eout, result.json and report.html into `folder`.

        Without `overwrite`, they replace only eout's own files, for a model of the same target and table.
        """
        folder = Path(folder).expanduser()
        result = self.model.result
        check_folder(
            folder,
            self._input_files,
            overwrite=overwrite,
            target=result["target"],
            title=result["data"],
            names=self.model.table_names,
        )
        if self._look is not None:
            record_look(self._look, folder)
        save_model(self.model, folder)
