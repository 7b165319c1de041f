"""The number for each use from quick models, for a look at a table before any ladder is climbed."""

from typing import NamedTuple

from eout.core.context import Context
from eout.study.data.prepare import Training
from eout.study.evaluation.assess import Json
from eout.study.evaluation.validation import validation_of
from eout.study.scenarios.measure import FOLDS, MEASURED_ROWS, Scenario, find_scenarios
from eout.study.selection.choose import Choice, Leaderboard
from eout.study.selection.probe import probe
from eout.tasks import METRICS


class Uses(NamedTuple):
    model: str  # The name of the quick model that the scores are for.
    validation: Json  # Its metric, estimate and interval on the usual folds, which heed --group and --time.
    baseline: Json  # The same for the baseline.
    scenarios: list[Scenario]  # The uses that are clearly harder, each with its finding.


def estimate_uses(training: Training, context: Context) -> Uses:
    """Score the best quick model for each use. Give it the `Training` that `run_checks` returns."""
    results = probe(training.problem.sample(MEASURED_ROWS, FOLDS), context).results
    leaderboard, metric = Leaderboard(results, training.objective), training.objective.metric
    entry = leaderboard.best if leaderboard.found_pattern else leaderboard.baseline
    best, baseline = (Choice(each, "", leaderboard) for each in (entry, leaderboard.baseline))

    def score(choice: Choice) -> Json:
        return {"metric": metric, **validation_of(choice, keep_inputs=False).measure(METRICS[metric])}

    return Uses(entry.name, score(best), score(baseline), find_scenarios(training, best, context))
