"""The rule that picks a model, on predictions whose gaps and standard errors are set by hand."""

from types import SimpleNamespace

import numpy as np
import pytest

from eout.study.objective import Objective
from eout.study.options import Options
from eout.study.selection.choose import Leaderboard, choose
from eout.study.selection.results import ScoredModel
from eout.study.split import Split
from eout.tasks.regression import Regression


def chosen(baseline=(3.0, 0.01), simple=(0.0, 0.0), n_rows=10_000, names=("simple", "complex"), **options):
    """Each pair is a gap in squared error to the complex model, whose own is 1, and that gap's standard error."""

    def model(name, gap, standard_error):
        squared_errors = 1 + gap + standard_error * np.sqrt(n_rows) * np.resize([1, -1], n_rows)
        assert squared_errors.min() >= 0
        return ScoredModel(name, name, (), np.sqrt(squared_errors))

    ones, rows = np.ones(n_rows), np.arange(n_rows)
    problem = SimpleNamespace(
        y=0 * ones, weights=ones, split=Split(ones, rows), task=Regression(), n_classes=0
    )
    problem.observed = lambda rows, predicted: (problem.y, predicted, ones)
    entries = [model("constant", *baseline), model(names[0], *simple), model(names[1], 0, 0)]
    results = SimpleNamespace(problem=problem, rows=rows, entries=entries)
    leaderboard = Leaderboard(results, Objective("rmse", "rmse", None, "", None))
    return choose(leaderboard, Options("y", **options)).entry.name


@pytest.mark.parametrize(
    ("gap", "standard_error", "expected"),
    [
        (0.006, 0.008, "simple"),  # Within one standard error, and within 1%.
        (0.006, 0.004, "complex"),
        (0.0015, 0.0001, "simple"),  # Well measured, but negligible.
        (0.003, 0.0001, "complex"),
    ],
)
def test_the_simplest_that_is_as_good_wins(gap, standard_error, expected):
    assert chosen(simple=(gap, standard_error)) == expected
    assert chosen(simple=(gap, standard_error), prefer="accurate") == "complex"


def test_noise_excuses_no_more_than_one_percent():
    assert chosen(simple=(0.009, 0.08), n_rows=100) == "simple"
    assert chosen(simple=(0.012, 0.08), n_rows=100) == "complex"


def test_noise_excuses_little_of_a_small_gain():
    assert chosen(simple=(0.006, 0.008), baseline=(0.1, 0.001)) == "complex"


@pytest.mark.parametrize("prefer", ["simple", "accurate"])
def test_an_opaque_model_must_clearly_match_the_blend(prefer):
    assert chosen(simple=(-0.001, 0.008), names=("boosting", "blend"), prefer=prefer) == "blend"
    assert chosen(simple=(-0.009, 0.008), names=("boosting", "blend"), prefer=prefer) == "boosting"


def test_the_baseline_must_lose_by_two_standard_errors():
    worse = (0.5, 0.001)
    assert chosen(baseline=(0.018, 0.01), simple=worse) == "constant"
    assert chosen(baseline=(0.022, 0.01), simple=worse) == "complex"
    assert chosen(baseline=(0.018, 0.01), simple=worse, models=["linear"]) == "complex"
