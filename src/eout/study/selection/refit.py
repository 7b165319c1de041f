"""From the choice to the model that is tested and saved."""

from eout.model.model import Model
from eout.model.profile import Profile
from eout.study.budget import EXTRA_SHARE, REFIT_SHARE, Budget
from eout.study.data.prepare import Training
from eout.study.data.records import distinctive_records
from eout.study.selection.assemble import assemble
from eout.study.selection.choose import Choice
from eout.study.selection.conformal import fit_conformal_interval
from eout.study.selection.workers import Workers


def refit_choice(training: Training, choice: Choice, budget: Budget, workers: Workers) -> Model:
    budget.context.report(f"Fitting the choice: {choice.entry.name}")
    problem, entry, results = training.problem, choice.entry, choice.leaderboard.results
    ensemble = assemble(entry, results, problem, budget.share(REFIT_SHARE), workers)
    records = distinctive_records(
        problem.inputs, problem.y, training.exact_numbers(), training.first_occurrences
    )
    return Model(
        schema=problem.schema,
        target=training.target,
        table_names=tuple(training.table.names),
        id_columns=tuple(column.name for column in training.columns if column.kind == "id"),
        ensemble=ensemble,
        decision=choice.leaderboard.outcomes(entry).decision,
        conformal_interval=(
            None if problem.n_classes else fit_conformal_interval(entry, results, budget.share(EXTRA_SHARE))
        ),
        profile=Profile.of(problem.inputs, records),
    )
