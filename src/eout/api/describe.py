"""A study as plain data: the contents of result.json."""

import dataclasses
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eout import __version__
from eout.study.data.seal import Sides
from eout.study.evaluation.assess import DELTA, Json
from eout.study.explain.coefficients import coefficients
from eout.study.families.constant import baseline_prediction
from eout.study.findings import Finding
from eout.study.options import Options
from eout.study.run import Study


def describe(study: Study, sides: Sides, command: str) -> Json:
    """Return all that is known before the test."""
    training, objective, roles, entry = study.training, study.objective, study.roles, study.choice.entry
    target, decision, constant = training.target, study.model.decision, baseline_prediction(study.problem)
    ladder = [dataclasses.asdict(record) for record in study.ladder]
    validation = study.validation.summary(
        objective.metric, study.leaderboard.constant.predicted, target.classes
    )
    return {
        "eout": __version__,
        "data": sides.training.title,
        "command": command,
        "target": target.name,
        "task": target.task,
        "task_reason": target.reason,
        "classes": list(target.classes) or None,
        "positive": None if objective.positive is None else target.classes[objective.positive],
        "positive_reason": objective.positive_reason or None,
        "threshold": decision and decision.threshold,
        "constant": constant.tolist(),
        "rows": {"train": sides.training.n_rows, "test": 0 if sides.sealed is None else sides.sealed.n_rows},
        "seal": sides.how,
        "settings": {
            "metric": objective.metric,
            "costs": objective.costs and list(objective.costs),
            "group": roles.group,
            "time": roles.time,
            "weight": roles.weight,
            "keeps_some_classes": study.options.classes is not None,
        },
        "columns": [
            {
                "name": column.name,
                "type": column.kind,
                "used": column.name not in training.left_out,
                "reason": training.left_out.get(column.name, column.reason),
            }
            for column in training.columns
        ],
        "notes": [
            *sides.training.notes,
            *sides.notes,
            *target.notes,
            *(note for column in study.problem.schema.columns for note in column.notes),
        ],
        "folds": study.leaderboard.results.n_folds,
        "ladder_metric": study.leaderboard.metric,
        "ladder": ladder,
        "chosen": {
            "name": entry.name,
            "family": entry.family,
            "setting": next(line["setting"] for line in ladder if line["name"] == entry.name),
            "reason": study.choice.reason,
        },
        "validation": validation,
        "learning_curve": study.curve,
        **(study.insight or {"importance": [], "effects": []}),
        "coefficients": _coefficients(study),
    }


def _coefficients(study: Study) -> Json | None:
    if study.choice.entry.family != "linear":
        return None
    return coefficients(study.model.ensemble.members[0], study.model.schema, study.objective.positive)


def repeat_look(number: int) -> Finding:
    message = (
        f"This is look {number} at these sealed rows. The best of several scores is partly luck, so this "
        f"interval is widened to {1 - DELTA / number:.1%} and is no longer exact. Explore with --keep-sealed."
    )
    return Finding("repeat-look", (), message, {"look": number}, ("--keep-sealed",))


def command_line(data: Any, options: Options, folder: Path | None) -> str:
    """Return the `eout fit` command that runs this study."""
    words = ["eout", "fit", _file_name(data, "DATA")]
    usual = Options(target="")
    for name, value in vars(options).items():
        if name in ("test_data", "population"):
            value = None if value is None else _file_name(value, "FILE")
        if value != getattr(usual, name):
            words += _as_arguments(f"--{name.replace('_', '-')}", value)
    return shlex.join([*words, *([] if folder is None else ["--out", str(folder)])])


def _file_name(source: Any, otherwise: str) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else otherwise


def _as_arguments(option: str, value: Any) -> Sequence[str]:
    if option == "--keep-sealed":
        return [option]
    if option == "--type":
        value = [f"{name}={kind}" for name, kind in value.items()]
    if option in ("--drop", "--use", "--type"):
        return [word for item in value for word in (option, item)]
    if option == "--cost":
        return [option, "{:g}:{:g}".format(*value)]
    return [option, ",".join(map(str, value)) if isinstance(value, list) else str(value)]
