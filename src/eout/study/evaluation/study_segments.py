"""A study's segments. The search reads only validation rows, which are more, and leave the test unspent."""

import numpy as np

from eout.core.arrays import Array
from eout.study.data.prepare import Training
from eout.study.data.problem import Problem
from eout.study.evaluation.assess import Assessment, Json
from eout.study.evaluation.cuts import input_cuts, named_cuts
from eout.study.evaluation.sampling import sample_size
from eout.study.evaluation.scored_rows import ScoredRows
from eout.study.evaluation.segments import Prediction, named_segments, segment_marks, some_rows, weak_segments
from eout.table.table import Table


def segments_of_study(
    training: Training,
    validated: tuple[Problem, Array, Assessment],
    tested: tuple[Table, ScoredRows] | None,
    by: tuple[str, ...],
) -> list[Json]:
    """`validated` holds the problem that was validated, the rows of it that were scored, and their scores."""
    (problem, rows, validation), objective = validated, training.objective
    prediction = Prediction("predicted", objective.metric, validation.outcomes.decision, objective.costs)
    once = np.random.default_rng(0).permutation(np.unique(rows, return_index=True)[1])  # Backtests overlap.
    some = np.sort(once[: sample_size(len(problem.schema.sources))])
    cuts = input_cuts(problem.schema, problem.inputs.take(rows[some]))
    found = [
        each | {"on": "validation rows"}
        for each in weak_segments(some_rows(validation, some), cuts, prediction)
    ]
    if by and tested is not None and tested[1].are_those_of(tested[0]):
        (table, scored), on = tested, "sealed rows"
    elif by and len(rows) and len(problem) == training.table.n_rows:
        table, on, part = training.table.take(rows[once]), "validation rows", some_rows(validation, once)
        marks = {"y": part.outcomes.y, "predicted": part.outcomes.predicted, "weights": part.outcomes.weights}
        scored = ScoredRows(part.task, [marks if part.units is None else marks | {"groups": part.units}])
    else:
        return found
    named = named_cuts(table, by, training.columns)
    scored = scored.with_marks(segment_marks(named, table))
    return [*(each | {"on": on} for each in named_segments(scored, named, prediction)), *found]
