"""Under a budget, the chosen model must still have time to predict the sealed rows."""

import time

from eout.core.context import Context
from eout.model.ensemble import Ensemble
from eout.study.selection.choose import Standings
from eout.study.selection.heat import Heat, Trial

TIMED_ROWS = 1000
MOST_SHARE = 0.6  # Of the time that is left,
ALWAYS_AFFORDABLE = 0.15  # or this many seconds.


def affordable(standings: Standings, n_rows: int, context: Context) -> tuple[Standings, float]:
    """Return the standings without the trials that predict too slowly, and the seconds to keep for the rest."""
    heat = standings.heat
    inputs = heat.problem.inputs.take(slice(TIMED_ROWS))

    def seconds(trial: Trial) -> float:
        model, started = Ensemble((1.0,), (trial.fold_member(0),), None), time.perf_counter()
        model.predict(inputs, context.untimed().serial())
        n_models = heat.n_folds if trial.candidate.is_cumulative else 1
        return (time.perf_counter() - started) * n_models * n_rows / len(inputs.numbers) / context.threads

    costs: dict[Trial, float] = {}
    while True:
        members = [trial for _, trial in standings.best.members]
        costs |= {trial: seconds(trial) for trial in members if trial not in costs}
        needed, slowest = sum(map(costs.__getitem__, members)), max(members, key=costs.__getitem__)
        if (
            needed <= max(ALWAYS_AFFORDABLE, MOST_SHARE * (context.deadline - time.monotonic()))
            or slowest is heat.trials[0]
        ):
            return standings, needed
        trials = [trial for trial in standings.heat.trials if trial is not slowest]
        standings = Standings(Heat(heat.problem, trials, heat.blending), standings.question)
