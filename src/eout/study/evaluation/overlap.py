"""Whether a test file that the user split off respects --group and --time."""

import numpy as np

from eout.model.model import Model
from eout.study.data.prepare import Training
from eout.study.data.seal import Sides
from eout.study.evaluation.holdout import time_column
from eout.study.findings import Doubt, Finding
from eout.table.keys import group_hashes, time_axis


def find_overlap(model: Model, training: Training, sides: Sides) -> list[Finding]:
    if sides.how != "file" or (sealed := sides.sealed) is None:
        return []
    group, time, training_times = training.roles.group, training.roles.time, training.problem.split.times
    if time is not None and training_times is not None:
        times = time_axis(sealed, sealed.find(time, "--time"), time_column(model, sealed, time))
        early = np.mean(times < training_times.max())
        message = f"{early:.0%} of the test rows come before the last training row, so this is no test of the future."
        return [Finding("time-order", (time,), message, {"share": early}, doubt=Doubt(None))] if early else []
    if group is None:
        return []
    met = np.isin(
        group_hashes(sealed, sealed.find(group, "--group")), group_hashes(training.table, group)
    ).mean()
    message = (
        f"{met:.0%} of the test rows have a {group!r} that training has met, so this is no test of new ones."
    )
    return [Finding("hidden-groups", (group,), message, {"share": met}, doubt=Doubt(None))] if met else []
