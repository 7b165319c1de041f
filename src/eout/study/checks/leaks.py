"""Columns that tell the target too well, as if they were filled in after it was known."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from eout.core.context import Context
from eout.core.text import listed
from eout.study.checks.ablation import Ablation
from eout.study.checks.exact_leaks import find_recodings, find_sum
from eout.study.checks.panels import PanelGrid, find_clocks
from eout.study.checks.suspects import SHARP, Search, Suspect
from eout.study.data.prepare import Training
from eout.study.data.problem import Problem
from eout.study.findings import Doubt, Finding
from eout.study.selection.probe import PROBE_FOLDS
from eout.table.target import Target

SAMPLE_ROWS = 3000
LEAST_ROWS = 40
EXACT_SUM = 2e-3  # Of the target's deviation: what rounding each part can leave of an exact sum.
NEAR_SUM = 0.06
FEW_COLUMNS = 3
FEW_MISTAKES = 0.03  # Of a blind guess's error: a row or two of a rare class.
ECHO_MARGIN = 1.15


def sample_keeping_rare_classes(problem: Problem) -> Problem:
    """Return rows in random order, with the common classes thinned out and weighted to make up for it."""
    rng, strata = np.random.default_rng(problem.seed), problem.task.strata(problem.y)
    sizes = np.bincount(strata)
    quotas = np.arange(1, SAMPLE_ROWS + 1)
    quota = quotas[np.minimum.outer(quotas, sizes).sum(axis=1) <= SAMPLE_ROWS].max(initial=1)
    drawn = [
        rng.choice(np.flatnonzero(strata == stratum), min(size, quota), replace=False)
        for stratum, size in enumerate(sizes)
    ]
    # One row from each of the smallest and largest unit and time leaves something to cut folds on.
    keys = problem.split.units if problem.split.times is None else problem.split.times
    rows = rng.permutation(np.union1d(np.concatenate(drawn), [keys.argmin(), keys.argmax()]))
    fewer = problem.take(rows)
    weights = fewer.weights * np.maximum(sizes / quota, 1)[strata[rows]]
    return fewer.refolded(dataclasses.replace(fewer.split, weights=weights / weights.mean()), PROBE_FOLDS)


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


def find_suspects(
    training: Training, sample: Problem, cleared: Sequence[str], context: Context
) -> list[Finding]:
    """Return a finding that names the few columns that carry a score which is too good, if there are any."""
    if len(sample) < LEAST_ROWS:
        return []
    target, clocks = training.target, find_clocks(sample)
    search = Search(sample, target.name, tuple(target.classes), clocks, context)
    suspects = search.suspects()
    if parts := tuple(find_sum(sample, target.classes, NEAR_SUM)):
        evidence = f"{listed([repr(name) for name in parts], 12)} very nearly add up to {target.name!r}"
        suspects.insert(0, Suspect(parts, evidence, 0.0))
    layout = PanelGrid(training.problem, clocks)
    suspects = [s for s in suspects if not set(s.columns) <= set(cleared) and not _follows_from(layout, s)]
    if not suspects:
        return []
    ablation = Ablation(sample, training.objective, context)
    suspects = _without_rivals(suspects, bool(sample.n_classes))
    # Leaks stand in for each other, so they are taken away together. Those that are cleared come back.
    while suspects:
        carriers = _carriers(search, suspects, cleared)
        upheld = [suspect for suspect in suspects if _stands_out(ablation, suspect, suspects, carriers)]
        if upheld == suspects:
            return [_finding(ablation, suspects, carriers)]
        suspects = upheld
    return []


def _without_rivals(suspects: list[Suspect], has_classes: bool) -> list[Suspect]:
    """Keep only the best of several separate measurements that each settle the target.

    They make an easy problem, so the others stay in the table to speak for it.
    """
    marked = {suspect.columns for suspect in suspects if suspect.is_fact}
    rivals = [s for s in suspects if s.columns not in marked and (has_classes or len(s.columns) == 1)]
    if len(rivals) <= 2 and not (has_classes and any(rival.share_left > SHARP for rival in rivals)):
        return suspects
    return [suspect for suspect in suspects if suspect not in rivals[1:]]


def _follows_from(layout: PanelGrid, suspect: Suspect) -> bool:
    """Say whether the suspect is a series' key, or does little better than the series' last value."""
    is_level = len(suspect.columns) == 1 and not suspect.is_fact and not layout.problem.n_classes
    if is_level and layout.share_left_by_previous_row < 4 * suspect.share_left:
        return True
    return all(layout.is_key(name) for name in suspect.columns)


def _carriers(search: Search, suspects: list[Suspect], cleared: Sequence[str]) -> list[str]:
    """Return the suspects' columns and those that restate them, in the table's order."""
    names = {name for suspect in suspects for name in suspect.columns}
    for suspect in suspects:
        if len(suspect.columns) == 1 and suspect.columns[0] in search.columns:
            names.update(search.stand_ins(suspect.columns[0]))
    return [column.name for column in search.problem.schema.columns if column.name in names - set(cleared)]


def _stands_out(ablation: Ablation, suspect: Suspect, suspects: list[Suspect], carriers: list[str]) -> bool:
    """Say whether the other columns come nowhere near the suspect, and add little to it."""
    others = {column.name for column in ablation.problem.schema.columns} - set(carriers)
    # A give-away word is judged against the other words of its text.
    words = frozenset(s.word for s in suspects if s.word is not None)
    gone = set(carriers) - {s.columns[0] for s in suspects if s.word is not None}
    # A lone text has no other columns to be judged against, and its words are meant to tell.
    if not others and (not words or suspect.share_left > 0.5):
        return False
    if suspect.is_blank and len(carriers) <= FEW_COLUMNS:  # A blank is no measurement, however easy the rest.
        return True
    rest = ablation.share_left(gone, words, suspect.label)
    if rest < _easy_share(suspect, bool(ablation.problem.n_classes)):
        return False
    if suspect.is_fact or len(suspect.columns) > 1:  # A quick model may not find a formula.
        return True
    # The folds keep copies and groups whole, which the search did not.
    alone = ablation.share_left(others)
    if alone >= rest / 2 or suspect.share_left <= SHARP:
        return alone < rest / 2
    if ablation.problem.n_classes:
        return alone < 1.5 * ablation.share_left(set()) + FEW_MISTAKES
    # To a noisy copy of the target, the others add only their own precision. To a cause they add more.
    return ECHO_MARGIN * ablation.share_left(set()) * (1 / max(alone, 1e-12) + 1 / rest - 1) > 1


def _easy_share(suspect: Suspect, has_classes: bool) -> float:
    """Return the share of error below which the other columns make the problem easy, suspect or no suspect."""
    if suspect.is_fact:
        return 0.15
    if has_classes:
        return 0.15 if suspect.share_left <= SHARP else 0.45
    return 0.05 + 4 * suspect.share_left


def _finding(ablation: Ablation, suspects: list[Suspect], names: list[str]) -> Finding:
    sentences: list[str] = []
    told: set[str] = set()
    for suspect in sorted(suspects, key=lambda suspect: not suspect.is_fact):
        if not told.issuperset(suspect.columns) and len(sentences) < 3:
            sentences.append(f"{suspect.evidence}.")
            told.update(suspect.columns)
    if untold := [repr(name) for name in names if name not in told]:
        sentences.append(f"{listed(untold, 12)} {'tells' if len(untold) == 1 else 'tell'} much the same.")
    sentences.append(
        "The other columns come nowhere near. Drop what is known only after the target is; "
        "confirm what is known before with --use."
    )
    evidence = {"strength": 1 - min(suspect.share_left for suspect in suspects)}
    if len(names) == len(ablation.problem.schema.columns):  # A lone text, which cannot be dropped.
        return Finding("target-leak", tuple(names), sentences[0], evidence, doubt=Doubt(None))
    fix = tuple(word for name in names for word in ("--drop", name))
    doubt = ablation.doubt(ablation.without(set(names)))
    return Finding("target-leak", tuple(names), " ".join(sentences), evidence, fix, doubt)
