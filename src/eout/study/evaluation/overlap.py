"""Whether a test file that the user split off respects --group and --time."""

import numpy as np

from eout.study.evaluation.holdout import times_of
from eout.study.findings import Doubt, Finding
from eout.study.run import Study
from eout.table.keys import group_hashes
from eout.table.table import Table


def find_overlap(study: Study, sealed: Table) -> list[Finding]:
    group, time, training_times = study.roles.group, study.roles.time, study.problem.split.times
    if time is not None and training_times is not None:
        early = np.mean(times_of(study.model, sealed, time) < training_times.max())
        message = f"{early:.0%} of the test rows come before the last training row, so this is no test of the future."
        return [Finding("time-order", (time,), message, {"share": early}, doubt=Doubt(None))] if early else []
    if group is None:
        return []
    met = np.isin(
        group_hashes(sealed, sealed.find(group, "--group")), group_hashes(study.table, group)
    ).mean()
    message = (
        f"{met:.0%} of the test rows have a {group!r} that training has met, so this is no test of new ones."
    )
    return [Finding("hidden-groups", (group,), message, {"share": met}, doubt=Doubt(None))] if met else []
