"""Findings that need only counting: ids, duplicates, rare classes and too few rows."""

import numpy as np

from eout.core.text import amount, counted, listed
from eout.study.data.prepare import Training
from eout.study.data.problem import Problem
from eout.study.data.seal import LEAST_SEALED_CLASS_ROWS, LEAST_SEALED_GROUPS, LEAST_SEALED_ROWS
from eout.study.findings import Finding
from eout.study.selection.choose import Leaderboard
from eout.theory.bounds import ROWS_PER_DEGREE_OF_FREEDOM

LEAST_CLASS_ROWS = 10
WILD_SHARE = 0.01
RARE_SHARE = 0.05


def find_ids(training: Training, dropped: tuple[str, ...]) -> list[Finding]:
    return [
        Finding(
            "id-column", (column.name,), f"{column.name!r} is an id ({column.reason}), so it is not an input."
        )
        for column in training.columns
        if column.kind == "id" and column.name not in dropped
    ]


def find_duplicates(training: Training) -> list[Finding]:
    duplicates = (
        f"{counted(training.n_duplicates, 'training row')} only duplicated another record, exactly or nearly. "
        "Each record counts once, in fitting and in the test."
    )
    synthetic = (
        f"{counted(training.n_synthetic, 'training row')} lay on a line between two others of the same class, as "
        "rows made by SMOTE do. Such rows count neither in fitting nor in the test. To favour a rare class, "
        "use --metric balanced_error or --cost."
    )
    kinds = (duplicates, "copies", training.n_duplicates), (synthetic, "synthetic", training.n_synthetic)
    return [Finding("copied-rows", (), message, {key: count}) for message, key, count in kinds if count]


def find_rare_classes(training: Training) -> list[Finding]:
    target = training.target
    if not target.classes:
        return []
    counts = np.bincount(training.problem.y, minlength=len(target.classes))
    least = max(LEAST_CLASS_ROWS, RARE_SHARE * counts.sum() if len(counts) == 2 else 0)
    rare = {label: int(count) for label, count in zip(target.classes, counts, strict=True) if count < least}
    sizes = listed([f"{label!r} ({counted(count, 'row')})" for label, count in rare.items()])
    message = (
        f"Of {counts.sum():,} training rows, few are of class {sizes}. "
        "The error rate says little about such a class: see its recall and precision."
    )
    evidence = {"rows": {str(label): count for label, count in rare.items()}}
    return [Finding("rare-class", (target.name,), message, evidence)] if rare else []


def find_few_rows(problem: Problem, too_few_to_seal: bool, is_grouped: bool) -> list[Finding]:
    findings = []
    if too_few_to_seal:
        least = f"{LEAST_SEALED_ROWS} rows" + (f" in {LEAST_SEALED_GROUPS} groups" if is_grouped else "")
        least += f", with {LEAST_SEALED_CLASS_ROWS} of each main class" if problem.n_classes else ""
        message = (
            f"The table is too small to seal a test set of at least {least}. The score comes from the "
            "cross-validation that also chose the model, so it is approximate and may be a little too good."
        )
        findings.append(Finding("few-rows", (), message, {"rows": len(problem)}))
    freedom = 1 + len(problem.schema.numbers)
    for codes in problem.inputs.codes.T:
        freedom += max(1, int(np.count_nonzero(np.bincount(codes + 2) >= LEAST_CLASS_ROWS)) - 1)
    if len(problem) < (wanted := ROWS_PER_DEGREE_OF_FREEDOM * freedom):
        message = (
            f"Even a linear model of these columns has about {freedom:,} weights, which by the working rule "
            f"want {wanted:,} rows; there are {len(problem):,}. Expect only the strongest patterns to be found."
        )
        findings.append(
            Finding("few-rows", (), message, {"rows": len(problem), "degrees_of_freedom": freedom})
        )
    return findings


def note_wild_targets(training: Training) -> list[str]:
    """Name a value that alone holds most of the squared error, since it would steer every model."""
    y = training.problem.y
    if training.target.classes or training.problem.task.absolute or len(y) < 100:
        return []
    squares = (y - np.median(y)) ** 2
    row = int(squares.argmax())
    if squares[squares == squares[row]].sum() < 0.5 * squares.sum() or np.mean(y == y[row]) > WILD_SHARE:
        return []
    return [
        f"The target {amount(y[row])} on {training.table.where(row)} outweighs all the other rows together. If it "
        "is a typo or a mark for missing, correct it; if it is real, --metric mae gives a steadier model."
    ]


def find_no_pattern(leaderboard: Leaderboard, target: str) -> list[Finding]:
    message = (
        f"No model predicted {target!r} clearly better than the baseline, which ignores the inputs. "
        "Either these columns say little about it, or more rows are needed."
    )
    is_in_vain = leaderboard.best is not leaderboard.baseline and not leaderboard.found_pattern
    return [Finding("no-pattern", (), message)] if is_in_vain else []
