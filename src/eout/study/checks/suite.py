"""Every check on the training rows, in turn."""

import dataclasses
from typing import NamedTuple

from eout.core.context import Context
from eout.study.budget import CHECKS_SHARE, Budget
from eout.study.checks import counts, leaks
from eout.study.data.prepare import Training
from eout.study.findings import Finding


class Checked(NamedTuple):
    training: Training  # Without the columns that are the target in another form.
    findings: list[Finding]
    notes: list[str]
    finished: bool


def run_checks(training: Training, how_sealed: str, budget: Budget) -> Checked:
    budget.context.report("Checking for leaks")
    roles, sample = training.roles, leaks.sample_keeping_rare_classes(training.problem)
    kept = [*roles.kept, *filter(None, [roles.exposure])]
    exact_leaks, findings = leaks.find_exact_leaks(sample, training.target, kept)
    training = dataclasses.replace(
        training,
        problem=training.problem.without(exact_leaks),
        left_out=training.left_out | dict.fromkeys(sorted(exact_leaks), "gives the target away"),
    )
    cleared = [*kept, *(name for finding in findings for name in finding.columns)]

    def test_suspicions(context: Context) -> bool:
        findings.extend(leaks.find_suspects(training, sample.without(exact_leaks), cleared, context))
        return True

    finished = budget.optional("every check for leaks", test_suspicions, CHECKS_SHARE)
    findings += counts.find_ids(training, roles.dropped) + counts.find_duplicates(training)
    findings += counts.find_rare_classes(training)
    findings += counts.find_few_rows(training.problem, how_sealed == "too-few", roles.group is not None)
    return Checked(training, findings, counts.note_wild_targets(training), bool(finished))
