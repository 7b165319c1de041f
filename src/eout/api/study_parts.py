"""The parts of result.json that look inside the scores: the segments, and the reference for monitoring."""

from eout.core.context import Context
from eout.study.budget import Budget
from eout.study.data.problem import Problem
from eout.study.evaluation.assess import Json
from eout.study.evaluation.monitoring import reference_of
from eout.study.evaluation.study_segments import segments_of_study
from eout.study.run import Study


def segments_and_reference(study: Study, notes: list[str] | None = None) -> Json:
    """A part that fails is left out, and `notes` gains a word on it."""
    training, results = study.checked.training, study.fitted.choice.leaderboard.results
    validated = results.problem, results.rows, study.validation
    if type(results.problem) is not Problem:  # The ladder ran on examples that were made from the rows.
        validated = training.problem, results.rows[:0], study.validation
    sealed, by, is_grouped = study.sides.sealed, tuple(study.options.by), training.roles.group is not None
    tested = None if study.test is None or sealed is None else (sealed, study.test.rows)
    optional = Budget(Context(), [] if notes is None else notes).optional
    return {
        "segments": optional("the segments", lambda _: segments_of_study(training, validated, tested, by))
        or [],
        "reference": optional(
            "the reference for monitoring", lambda _: reference_of(study.fitted.model, *validated, is_grouped)
        ),
    }
