"""A study as plain data: the contents of result.json."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eout import __version__
from eout.api.privacy import concealed
from eout.api.readable import readable_parts
from eout.api.study_parts import segments_and_reference
from eout.core.context import Context
from eout.core.shell import shell_line
from eout.study.evaluation.assess import DELTA, Assessment, Json
from eout.study.evaluation.population import weigh_for_population
from eout.study.evaluation.validation import with_evidence_of
from eout.study.explain.diagnostics import diagnose
from eout.study.findings import Finding
from eout.study.options import COLUMN_LISTS, Options
from eout.study.run import Study


def describe(study: Study, model_id: str, command: str, n_looks: int, context: Context) -> Json:
    """`n_looks` counts the models that were scored on these sealed rows, this one included."""
    summary = {"id": model_id, **_before_the_test(study, command)}
    findings = [*study.findings, *([repeat_look(n_looks)] if n_looks > 1 else [])]
    test, scored = _test(study, summary, n_looks)
    in_time = study.in_time
    schema, metric = study.checked.training.problem.schema, study.checked.training.objective.metric
    summary |= {
        "test": test,
        "scenarios": [scenario.to_json() for scenario in study.scenarios or []]
        + (in_time.scenarios if in_time else []),
        **readable_parts(study, summary, context),
        "time": in_time and in_time.summary,
        **segments_and_reference(study, summary["notes"]),
        "charts": {
            "on": "validation rows" if scored is study.validation else "sealed rows",
            **diagnose(scored),
            **({"series": in_time.charts} if in_time and in_time.charts else {}),
        },
        "population": study.shift and weigh_for_population(study.shift, schema, scored, metric, context),
        "findings": [finding.to_json(command) for finding in findings],
    }
    return concealed(summary, study.checked.training, study.fitted.model)


def _test(study: Study, summary: Json, n_looks: int) -> tuple[Json | None, Assessment]:
    """Return the test's score, and the scored rows that the charts show."""
    if study.test is None:
        stand_in = {**summary["validation"], "look": 0, "on": "cross-validation"}
        return stand_in if study.sides.how == "too-few" else None, study.validation
    is_checked = study.checked.finished and study.scenarios is not None
    is_trusted = n_looks == 1 and is_checked and all(f.doubt is None for f in study.findings)
    metric, delta = summary["settings"]["metric"], DELTA / n_looks
    holdout = dataclasses.replace(study.test, scored=with_evidence_of(study.validation, study.test.scored))
    test = holdout.summary(metric, np.array(summary["constant"]), is_trusted, delta)
    test |= study.in_time.gains["test"] if study.in_time else {}
    scored = dataclasses.replace(study.test.scored, delta=delta) if test["rows"] else study.validation
    return {**test, "look": n_looks, "on": "sealed rows", "notes": study.test.notes}, scored


def _before_the_test(study: Study, command: str) -> Json:
    training, sides, (entry, reason, leaderboard) = study.checked.training, study.sides, study.fitted.choice
    problem, objective, roles, target = training.problem, training.objective, training.roles, training.target
    decision, constant = study.fitted.model.decision, problem.task.baseline(problem.y, problem.weights)
    ladder = [
        dataclasses.asdict(line) | {"training_loss": loss}
        for line, loss in zip(study.fitted.ladder.lines, study.explanation.training_losses, strict=True)
    ]
    validation = study.validation.summary(objective.metric, leaderboard.baseline.predicted, target.classes)
    validation |= study.in_time.gains["validation"] if study.in_time else {}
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
        "rows": {"train": sides.training.n_rows, "test": sides.n_sealed},
        "seal": sides.how,
        "records": len(study.fitted.model.profile.records),
        "settings": {
            "metric": objective.metric,
            "costs": objective.costs and list(objective.costs),
            "group": roles.group,
            "time": roles.time,
            "weight": roles.weight,
            "exposure": problem.exposure,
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
            *(note for column in problem.schema.columns for note in column.notes),
            *study.notes,
        ],
        "folds": leaderboard.results.n_folds,
        "ladder_metric": leaderboard.metric,
        "ladder": ladder,
        "chosen": {
            "name": entry.name,
            "family": entry.family,
            "setting": next(line["setting"] for line in ladder if line["name"] == entry.name),
            "reason": reason,
            "members": [
                {"name": trial.candidate.name, "family": trial.candidate.family, "weight": weight}
                for weight, trial in entry.members
            ],
        },
        "validation": validation,
        "learning_curve": study.explanation.learning_curve,
        **(study.explanation.columns or {"importance": [], "effects": []}),
        "words": study.words,
    }


def repeat_look(number: int) -> Finding:
    message = (
        f"This is look {number} at these sealed rows. The best of several scores is partly luck, so this "
        f"interval is widened to {1 - DELTA / number:.1%} and is no longer exact. Explore with --keep-sealed."
    )
    return Finding("repeat-look", (), message, {"look": number}, ("--keep-sealed",))


def command_line(data: Any, options: Options, folder: Path | None, memory: str | int | None = None) -> str:
    """Return the `eout fit` command that runs this study."""
    words = ["eout", "fit", _file_name(data, "DATA")]
    usual = Options(target="")
    for name, value in vars(options).items():
        if name in ("test_data", "population"):
            value = None if value is None else _file_name(value, "FILE")
        if name != "baselines" and value != getattr(usual, name):
            words += _as_arguments(f"--{name.replace('_', '-')}", value)
    words += [] if memory is None else ["--memory", memory if isinstance(memory, str) else str(int(memory))]
    return shell_line([*words, *([] if folder is None else ["--out", str(folder)])])


def _file_name(source: Any, otherwise: str) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else otherwise


def _as_arguments(option: str, value: Any) -> Sequence[str]:
    if option == "--keep-sealed":
        return [option]
    if option == "--type":
        value = [f"{name}={kind}" for name, kind in value.items()]
    if option.removeprefix("--") in (*COLUMN_LISTS, "type", "missing"):
        return [word for item in value for word in (option, item)]
    if option == "--cost":
        return [option, "{:g}:{:g}".format(*value)]
    return [option, ",".join(map(str, value)) if isinstance(value, list) else str(value)]
