"""Under a budget, the chosen model must still have time to predict the sealed rows."""

import time

from eout.core.context import Context
from eout.model.ensemble import Ensemble
from eout.study.selection.choose import Leaderboard
from eout.study.selection.results import RoundResults, Trial

TIMED_ROWS = 1000
MOST_SHARE = 0.6  # Of the time that is left,
ALWAYS_AFFORDABLE = 0.15  # or this many seconds.


def affordable(leaderboard: Leaderboard, n_rows: int, context: Context) -> tuple[Leaderboard, float]:
    """Return the leaderboard without the trials that predict too slowly, and the seconds to keep for the rest."""
    results = leaderboard.results
    inputs = results.problem.inputs.take(slice(TIMED_ROWS))

    def seconds(trial: Trial) -> float:
        model, started = Ensemble((1.0,), (trial.fold_member(0),), results.problem.task), time.perf_counter()
        model.predict(inputs, context.untimed().serial())
        n_models = results.n_folds if trial.candidate.averages_folds else 1
        return (time.perf_counter() - started) * n_models * n_rows / len(inputs.numbers) / context.threads

    costs: dict[Trial, float] = {}
    while True:
        members = [trial for _, trial in leaderboard.best.members]
        costs |= {trial: seconds(trial) for trial in members if trial not in costs}
        needed, slowest = sum(map(costs.__getitem__, members)), max(members, key=costs.__getitem__)
        if (
            needed <= max(ALWAYS_AFFORDABLE, MOST_SHARE * (context.deadline - time.monotonic()))
            or slowest is results.trials[0]
        ):
            return leaderboard, needed
        trials = [trial for trial in leaderboard.results.trials if trial is not slowest]
        leaderboard = Leaderboard(
            RoundResults(results.problem, trials, results.blending), leaderboard.objective
        )
