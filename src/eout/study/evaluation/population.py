"""Sampling bias: how the rows where the model will be used differ, and its error on them."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.text import listed, percent
from eout.model.ensemble import Ensemble
from eout.model.inputs import Inputs, Schema
from eout.model.model import Model
from eout.model.profile import Profile
from eout.study.data.prepare import Training
from eout.study.data.problem import Problem
from eout.study.data.roles import group_numbers
from eout.study.evaluation.assess import Assessment, Json
from eout.study.evaluation.drift import drifted_columns
from eout.study.findings import Finding
from eout.study.selection.assemble import assemble
from eout.study.selection.probe import probe
from eout.study.split import Split
from eout.table.table import Table
from eout.tasks import METRICS
from eout.tasks.classification import Classification
from eout.tasks.metrics import effective_rows

MOST_POPULATION_ROWS = 200_000  # More would not change what the comparison finds.
MOST_ROWS = 15_000  # Of each side, to learn the difference from.
LEAST_ROWS = 20
LEAST_LEVEL_ROWS = 10
MOST_UNMATCHED = 0.05
UNMATCHED_RATIO = 10.0
ASSUMPTION = "the rule from inputs to target is the same there as in the data"


@dataclass(frozen=True)
class Shift:
    """What was learned by telling the population's rows from the training rows."""

    columns: list[Json]
    unmatched: float  # The share of the population that has no counterpart in the data.
    classifier: Ensemble | None  # None if the two could not be told apart.
    ignored: set[str]
    common_levels: list[Array]
    n_rows: int

    @property
    def is_biased(self) -> bool:
        return self.classifier is not None or bool(self.columns)


def compare_with_population(population: Table, training: Training, model: Model, context: Context) -> Shift:
    context.report("Comparing the data with the population")
    n_rows, group = population.n_rows, training.roles.group
    if n_rows > MOST_POPULATION_ROWS:
        rng = np.random.default_rng(training.problem.seed)
        population = population.take(np.sort(rng.choice(n_rows, MOST_POPULATION_ROWS, replace=False)))
    groups = group_numbers(population, group) if group and population.match([group]) else None
    shift = learn_shift(training.problem, model.parse(population)[0], groups, context)
    return dataclasses.replace(shift, n_rows=n_rows)


def learn_shift(problem: Problem, population: Inputs, groups: Array | None, context: Context) -> Shift:
    """Compare the population with the training rows, in the model's columns other than time and text."""
    n_rows = len(population.numbers)
    if n_rows < LEAST_ROWS:
        raise InputError(f"--population needs at least {LEAST_ROWS} rows to compare, and has {n_rows}.")
    schema = problem.schema
    ignored = {c.name for c in schema.columns if c.kind in ("date", "text") or c.name == problem.trend_column}
    units = problem.split.units if problem.split.times is None else np.arange(len(problem))
    rng, as_weighted = np.random.default_rng(problem.seed), problem.inputs
    if problem.uneven_weights is not None:  # Half the effective rows, since the draw adds noise of its own.
        size = max(1, int(effective_rows(problem.weights) / 2))
        as_weighted = problem.inputs.take(
            rng.choice(len(problem), size, p=problem.weights / problem.weights.sum())
        )
    profile = Profile.of(as_weighted, np.empty(0, dtype=np.uint64))
    columns = drifted_columns(schema, profile, population, len(np.unique(units)) / len(units))
    columns = [column for column in columns if column["column"] not in ignored]
    if len(ignored) == len(schema.columns):
        return Shift(columns, 0.0, None, ignored, [], n_rows)

    ours, theirs = (np.sort(rng.permutation(n)[:MOST_ROWS]) for n in (len(problem), n_rows))
    both = Inputs(*map(np.concatenate, zip(problem.inputs.take(ours), population.take(theirs), strict=True)))
    # A level too rare to be sure of a place in both samples would pass for a difference.
    least = LEAST_LEVEL_ROWS * len(both.codes) / min(len(ours), len(theirs))
    common_levels = [np.flatnonzero(np.bincount(codes + 2) >= least) - 2 for codes in both.codes.T]
    is_theirs = np.repeat([0, 1], [len(ours), len(theirs)])
    weights = np.concatenate([problem.weights[ours] / problem.weights[ours].mean(), np.ones(len(theirs))])
    split = Split(
        weights,
        np.concatenate([units[ours], units.max() + 1 + (theirs if groups is None else groups[theirs])]),
    )
    sides = Problem(
        schema, _merge_rare(both, common_levels), is_theirs, Classification(2), split, [], problem.seed
    )
    sides = sides.without(ignored).refolded(split, 4)
    leaderboard = probe(sides, context)
    if not leaderboard.found_pattern and not columns:
        return Shift(columns, 0.0, None, ignored, common_levels, n_rows)

    simplest = next(entry for entry in leaderboard.results.entries[1:] if leaderboard.is_as_good(entry))
    ratios = _odds(simplest.predicted) * len(ours) / len(theirs)
    side = is_theirs[leaderboard.results.rows]
    beyond_the_data = max(UNMATCHED_RATIO, float(np.quantile(ratios[side == 0], 0.999, method="higher")))
    unmatched = float(np.mean(ratios[side == 1] > beyond_the_data))
    classifier = assemble(simplest, leaderboard.results, sides, context)
    return Shift(columns, unmatched, classifier, ignored, common_levels, n_rows)


def weigh_for_population(
    shift: Shift, schema: Schema, assessment: Assessment, metric: str, context: Context
) -> Json:
    """Estimate the metric on the population, by weighting each scored row by how much commoner it is there."""
    summary = {
        "metric": metric,
        "rows": shift.n_rows,
        "biased": shift.is_biased,
        "columns": shift.columns,
        "unmatched_share": shift.unmatched,
        "assumption": ASSUMPTION,
    }
    if shift.unmatched > MOST_UNMATCHED:
        reason = f"{percent(shift.unmatched)} of the population has no counterpart in the data"
        return {**summary, "estimate": None, "low": None, "high": None, "exact": False, "reason": reason}
    weights = assessment.outcomes.weights
    if shift.classifier is not None:
        seen = _merge_rare(assessment.inputs, shift.common_levels).without(schema, shift.ignored)
        weights = weights * _odds(shift.classifier.predict(seen, context))
    outcomes = dataclasses.replace(assessment.outcomes, weights=weights / weights.mean())
    weighed = dataclasses.replace(assessment, outcomes=outcomes, may_be_exact=False)
    return {**summary, **weighed.measure(METRICS[metric]), "effective_rows": effective_rows(weights)}


def shift_findings(shift: Shift) -> list[Finding]:
    names = tuple(column["column"] for column in shift.columns)
    where = f"in {listed([repr(name) for name in names])}" if names else "in how its columns go together"
    findings = []
    if shift.is_biased:
        message = f"The population differs from the data {where}, so the test score may not hold there."
        findings.append(Finding("sampling-bias", names, message, {"columns": shift.columns}))
    if shift.unmatched > MOST_UNMATCHED:
        message = (
            f"{percent(shift.unmatched)} of the population is unlike any row of the data, so nothing can say how "
            "the model will do there. Only labelled rows of that kind would help."
        )
        findings.append(Finding("no-overlap", names, message, {"share": shift.unmatched}))
    return findings


def _merge_rare(inputs: Inputs, common_levels: list[Array]) -> Inputs:
    codes = inputs.codes.copy()
    for column, levels in zip(codes.T, common_levels, strict=True):
        column[~np.isin(column, levels)] = -2
    return inputs._replace(codes=codes)


def _odds(probabilities: Array) -> Array:
    return probabilities[:, 1] / np.maximum(probabilities[:, 0], 1e-12)
