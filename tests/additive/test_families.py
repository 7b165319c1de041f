"""The additive machine and its table of points, as candidates of a study."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eout.core.context import Context
from eout.model.member import Features
from eout.study.families.candidate import fit_fold, refit
from eout.study.families.ebm import EBM
from eout.study.families.points import POINTS
from eout.study.selection.results import Trial
from tests.made_up import customers, prepared

CONTEXT = Context(1)


def problem_of(frame, target="y", **options):
    return prepared(frame, target, **options).problem


def first(family, problem, **changes):
    return dataclasses.replace(next(family.candidates(problem, False)), **changes)


def scores(member, inputs):
    return member.scores(Features(inputs, CONTEXT))


def test_a_fold_model_is_taken_back_to_the_best_round():
    problem = problem_of(customers().drop(columns="spend"), "churn")
    candidate, fold = first(EBM, problem), problem.folds[0]
    trial = Trial(candidate, [fit_fold(problem, candidate, fold, range(len(candidate.path)), CONTEXT)])
    assert trial.best_position < len(trial.fits[0].losses) - 1
    features = Features(problem.inputs.take(fold.assessment), CONTEXT)
    assert_allclose(trial.fold_member(0).predict(features), trial.outputs, atol=1e-9)


@pytest.mark.parametrize("family", [EBM, POINTS])
def test_a_pair_is_found_whose_columns_say_nothing_alone(family):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 10))).add_prefix("x")
    problem = problem_of(frame.assign(y=frame.x3 * frame.x7 > 0))
    candidate = first(family, problem)
    assert (
        min(fit_fold(problem, candidate, problem.folds[0], range(len(candidate.path)), CONTEXT).losses) < 0.2
    )


def test_threads_do_not_change_the_points():
    problem = problem_of(customers(300).drop(columns="spend"), "churn")
    one, two = (refit(problem, first(POINTS, problem), 0, Context(threads)) for threads in (1, 2))
    assert_array_equal(scores(one, problem.inputs), scores(two, problem.inputs))


@pytest.mark.parametrize("family", [EBM, POINTS])
def test_a_direction_holds_for_a_date(family):
    days = pd.date_range("2021-01-01", periods=400)
    problem = problem_of(
        pd.DataFrame({"day": days, "y": 3 * (days.day_of_week > 4) + np.arange(400) / 100 + 0.001})
    )
    candidate = first(family, problem, directions=(("day", 1),))
    found = scores(refit(problem, candidate, len(candidate.path) // 2, CONTEXT), problem.inputs)[:, 0]
    assert (np.diff(found) >= 0).all() and found[-1] - found[0] > 3


@pytest.mark.parametrize("family", [EBM, POINTS])
@pytest.mark.parametrize("y", [[0.5, 1.5, 0.25, 7.0, 3.0, 2.5], list("ababab"), list("aabbcc")])
def test_a_handful_of_rows_gives_finite_scores(family, y):
    frame = pd.DataFrame(
        {"x": [1.5, 2.5, None, 4.0, 9.0, 0.1], "flag": [1, None] * 3, "kind": list("uuvvuv")}
    )
    problem = problem_of(frame.assign(y=y))
    for candidate in family.candidates(problem, False):
        fit = fit_fold(problem, candidate, problem.folds[0], range(len(candidate.path)), CONTEXT)
        assert np.isfinite(fit.outputs).all()
