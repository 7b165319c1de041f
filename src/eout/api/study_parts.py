"""The parts of result.json that look inside the scores: the segments, and the reference for monitoring."""

from eout.study.evaluation.assess import Json
from eout.study.evaluation.monitoring import reference_of
from eout.study.evaluation.study_segments import segments_of_study
from eout.study.run import Study


def segments_and_reference(study: Study) -> Json:
    training, results, sealed = (
        study.checked.training,
        study.fitted.choice.leaderboard.results,
        study.sides.sealed,
    )
    validated = results.problem, results.rows, study.validation
    if type(results.problem) is not type(
        training.problem
    ):  # The ladder ran on examples that were made from the rows.
        validated = training.problem, results.rows[:0], study.validation
    tested = None if study.test is None or sealed is None else (sealed, study.test.rows)
    return {
        "segments": segments_of_study(training, validated, tested, tuple(study.options.by)),
        "reference": reference_of(study.fitted.model, *validated, training.roles.group is not None),
    }
