"""Columns that tell the target too well, as if they were filled in after it was known."""

from collections.abc import Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.text import listed, percent
from eout.study.checks.ablation import Ablation
from eout.study.checks.exact_leaks import clock_columns, find_recodings, find_sum, whole_columns
from eout.study.data.problem import Problem
from eout.study.findings import Finding
from eout.table.target import Target
from eout.tasks.metrics import ranks

# The share of a blind guess's error that one column must remove to be a suspect.
CLASS_STRENGTH = 0.82
NUMBER_STRENGTH = 0.92
GAP_STRENGTH = 0.85
TWIN_STRENGTH = 0.97
SHARP = 0.997
LEAST_GRADES = 20
STRONG_REST = 0.5
WEAK_REST = 0.6  # Of the constant's loss.
EXACT_SUM = 2e-3  # Of the target's deviation: what rounding each part can leave of an exact sum.
NEAR_SUM = 0.06
TIMES_WORSE = 2.5  # Without a leak the loss leaps. An honest strong column has others to stand in for it.
LEAST_CLASS_ROWS = 8
LEAST_PURE_ROWS = 30
MOST_SUSPECTS = 4


def find_exact_leaks(problem: Problem, target: Target, kept: Sequence[str]) -> tuple[set[str], list[Finding]]:
    """Return the columns to leave out because they recode the target or add up to it, and the findings."""
    names = {column.name for column in problem.schema.columns}
    cases = [
        ([name], f"{name!r} is only {target.name!r} in another form") for name in find_recodings(problem)
    ]
    if signs := find_sum(problem.without({name for [name], _ in cases}), target.classes, EXACT_SUM):
        terms = " ".join(f"{'+' if sign > 0 else '-'} {name}" for name, sign in signs.items())
        cases.append((list(signs), f"{target.name} = {terms.removeprefix('+ ')}"))
    left_out = {name for columns, _ in cases for name in columns if name not in kept}
    if left_out == names:
        left_out = set()
    findings = []
    for columns, evidence in cases:
        gone = [name for name in columns if name in left_out]
        if gone:
            were = f"{listed([repr(name) for name in gone], 12)} {'was' if len(gone) == 1 else 'were'}"
            outcome = f"so {were} left out. If known before the target is, keep a column with --use"
        else:
            outcome = "so the model has only to read the answer off"
        fix = tuple(word for name in columns if name not in kept for word in ("--drop", name))
        findings.append(
            Finding("target-leak", tuple(columns), f"{evidence}, {outcome}.", {"left_out": gone}, fix)
        )
    return left_out, findings


def find_suspects(ablation: Ablation, target: Target, cleared: Sequence[str]) -> list[Finding]:
    """Return a finding for each column that nearly settles the target by its value or by its gaps."""
    problem = ablation.problem
    if len(problem.schema.columns) < 2:
        return []
    y = problem.y if problem.n_classes else ranks(problem.y)
    by_gaps, by_value, clocks = {}, {}, clock_columns(problem)
    for name in dict.fromkeys(
        source.column for source in problem.schema.words if source.column not in cleared
    ):
        is_empty = ~problem.inputs.words[:, problem.schema.comes_from({name})[2]].any(axis=1)
        if _gaps_tell(np.asarray(is_empty), y, problem.n_classes):
            by_gaps[name] = float(is_empty.mean())
    for name, values, is_ordered in whole_columns(problem):
        if name in cleared:
            continue
        if _gaps_tell(np.isnan(values), y, problem.n_classes):
            by_gaps[name] = float(np.isnan(values).mean())
        elif is_ordered and _zeros_tell(values == 0, y, problem.n_classes):
            by_gaps[name] = float(np.mean(values == 0))
        strength = (
            0.0
            if name in clocks
            else _strength(_cells(values, is_ordered, problem.n_classes), y, problem.n_classes)
        )
        if name not in by_gaps and strength >= (CLASS_STRENGTH if problem.n_classes else NUMBER_STRENGTH):
            is_graded = problem.n_classes and strength < SHARP and len(np.unique(values)) > LEAST_GRADES
            # A measurement that nearly parts the classes, among others that go far too, is an easy problem.
            if not (is_graded and is_ordered and ablation.share_left_without({name}) < STRONG_REST):
                by_value[name] = strength

    findings = []
    if by_gaps and len(by_gaps) < len(problem.schema.columns):
        evidence = f"Whether {listed([repr(name) for name in by_gaps])} is empty or 0 nearly settles {target.name!r}."
        findings.append(_suspect(ablation, list(by_gaps), evidence, {"share_empty": by_gaps}))
    parts = list(find_sum(problem.without({*cleared, *by_value}), target.classes, NEAR_SUM))
    if 0 < len(parts) < len(problem.schema.columns):
        evidence = f"{listed([repr(name) for name in parts], 12)} very nearly add up to {target.name!r}."
        findings.append(_suspect(ablation, parts, evidence, {}))
    strongest = sorted(by_value, key=lambda name: -by_value[name])[:MOST_SUSPECTS]
    # Two leaks stand in for each other, so the nearly perfect ones are also taken away together.
    twins = [name for name in strongest if by_value[name] >= TWIN_STRENGTH]
    can_spare = problem.n_classes and 1 < len(strongest) < len(problem.schema.columns)
    if can_spare and len(twins) < 2 and ablation.share_left_without(set(strongest)) >= WEAK_REST:
        twins = strongest
    for names in (*([name] for name in strongest), *([twins] if len(twins) > 1 else [])):
        is_new = not any(name in finding.columns for finding in findings for name in names)
        leaves_some = len({*names, *by_gaps}) < len(problem.schema.columns)
        if is_new and leaves_some and _carries_the_model(ablation, set(names), set(by_gaps)):
            evidence = (
                f"{listed([repr(name) for name in names])} alone removes {percent(by_value[names[0]])} of the "
                f"error in guessing {target.name!r}, and the other columns come nowhere near."
            )
            findings.append(_suspect(ablation, names, evidence, {"strength": by_value[names[0]]}))
    return findings


def _carries_the_model(ablation: Ablation, names: set[str], other_leaks: set[str]) -> bool:
    """Say whether the loss leaps without these columns, while the other columns add little to them."""
    others = {column.name for column in ablation.problem.schema.columns} - names - other_leaks
    needed = ablation.times_worse_without(names | other_leaks) >= TIMES_WORSE
    return needed and ablation.times_worse_without(others) < TIMES_WORSE


def _suspect(ablation: Ablation, names: list[str], evidence: str, numbers: dict[str, object]) -> Finding:
    advice = (
        "If it is known only after the target is, drop it; if it is known before, confirm that with --use."
    )
    fix = tuple(word for name in names for word in ("--drop", name))
    doubt = ablation.doubt(ablation.without(set(names)))
    return Finding("target-leak", tuple(names), f"{evidence} {advice}", numbers, fix, doubt)


def _cells(values: Array, is_ordered: bool, n_classes: int) -> Array:
    """Number the rows by level, or by bin of about equal rows. MissingFlags have a cell of their own."""
    filled = np.where(np.isnan(values), np.inf, values)
    distinct, cells = np.unique(filled, return_inverse=True)
    n_bins = max(2 * n_classes, min(64, len(values) // 10), 2)
    if not is_ordered or len(distinct) <= n_bins:
        return cells
    return np.where(np.isnan(values), n_bins, (ranks(filled) * n_bins).astype(np.int64))


def _strength(cells: Array, y: Array, n_classes: int) -> float:
    """Return the share of a blind guess's error that the cells remove, with each row left out in turn."""
    if not n_classes:
        others = np.bincount(cells)[cells] - 1
        guess = np.where(others > 0, (np.bincount(cells, y)[cells] - y) / np.maximum(others, 1), y.mean())
        return 1 - float(np.mean((y - guess) ** 2)) / (y.var() or 1.0)
    sizes = np.bincount(y, minlength=n_classes)
    counted = np.flatnonzero(sizes >= LEAST_CLASS_ROWS)
    if len(counted) < 2:
        return 0.0
    table = np.bincount(cells * n_classes + y, minlength=(cells.max() + 1) * n_classes).reshape(-1, n_classes)
    shares = table[:, counted] / sizes[counted]  # Each class counts alike, or a rare one could be ignored.
    runner_up = np.sort(shares, axis=1)[:, -2:-1]
    recall = (shares * (shares - 1 / sizes[counted] > runner_up)).sum(axis=0).mean()
    return float((recall - 1 / len(counted)) / (1 - 1 / len(counted)))


def _gaps_tell(is_gap: Array, y: Array, n_classes: int) -> bool:
    """Say whether the gaps all but mark out a class, or the high or low values."""
    if min(is_gap.sum(), (~is_gap).sum()) < LEAST_CLASS_ROWS:
        return False
    if not n_classes:
        return 2 * abs(float(y[is_gap].mean() - y[~is_gap].mean())) >= (1 + GAP_STRENGTH) / 2
    sizes = np.bincount(y, minlength=n_classes)
    for side in (is_gap, ~is_gap):
        counts = np.bincount(y[side], minlength=n_classes)
        label = counts.argmax()
        covered, astray = (
            counts[label] / sizes[label],
            (side.sum() - counts[label]) / max(1, len(y) - sizes[label]),
        )
        # A date of leaving is filled in for many who left and for nobody else.
        one_sided = counts[label] >= max(LEAST_PURE_ROWS, 0.99 * side.sum()) and sizes[label] <= 0.75 * len(y)
        if covered - astray >= GAP_STRENGTH or (one_sided and covered >= 0.3):
            return True
    return False


def _zeros_tell(is_zero: Array, y: Array, n_classes: int) -> bool:
    """Say whether an amount, such as a refund, is nonzero for most of one class and for nobody else.

    Honest counts are often zero too, so this asks more than the rule for gaps does.
    """
    if not n_classes or np.count_nonzero(~is_zero) < LEAST_PURE_ROWS:
        return False
    counts, sizes = np.bincount(y[~is_zero], minlength=n_classes), np.bincount(y, minlength=n_classes)
    label = counts.argmax()
    return bool(
        counts[label] >= max(0.995 * counts.sum(), 0.6 * sizes[label]) and sizes[label] <= 0.75 * len(y)
    )
