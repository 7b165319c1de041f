"""docs/estimators.md lists every estimator, and every way in which its interface departs from scikit-learn's."""

import fnmatch
import functools
import inspect
import pickle
import re
import warnings
from numbers import Integral, Real
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils import all_estimators, get_tags

import eout
from benchmarks.shapes.catalog import ENTRIES

DOCS = Path(__file__).parents[1] / "docs"
_, INDEX, *_, DEPARTURES = (DOCS / "estimators.md").read_text("utf-8").split("\n## ")
THEIRS = dict(all_estimators())
OURS = {
    name: kind
    for name in eout.__all__
    if isinstance(kind := getattr(eout, name), type) and issubclass(kind, BaseEstimator)
}
TWINS = sorted(OURS.keys() & THEIRS.keys())
QUICK = {"n_estimators": 3, "max_iter": 20, "Cs": 2, "cv": 2, "n_clusters": 3, "random_state": 0}
OUTPUTS = ("predict", "predict_proba", "decision_function", "transform", "apply")
# How the table words each kind of departure.
ADDED, LACKING = r"\bAdds? [^.]*", r"\bThere is no [^.]*"
RETYPED, NEW_DEFAULT = r"[^.]*\bha(?:s|ve) another type", r"`\w+` defaults to"


def rows_of(text):
    return [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")][1:]


def names_in(cell):
    return re.findall(r"`([\w*]+)(?:\(\))?`", cell)


def claims(pattern):
    """Yield the estimators of each row of the table, with each name that the row gives where `pattern` matches."""
    for subjects, how, _ in rows_of(DEPARTURES):
        names = [name for subject in names_in(subjects) for name in fnmatch.filter(TWINS, subject)]
        yield from ((names, word) for phrase in re.findall(pattern, how) for word in names_in(phrase))


def stated(name, pattern):
    return {word for names, word in claims(pattern) if name in names}


def problems(estimator):
    """Yield rows of each kind that the estimator takes, with targets of each kind."""
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(60, 4))
    y = X[:, 0] + rng.normal(size=60)
    tags, first, others = get_tags(estimator), None, []
    if is_classifier(estimator):
        first, others = y > 0, [np.array(list("abc"))[np.digitize(y, [-0.5, 0.5])]]
    elif is_regressor(estimator):
        first, others = y, [np.column_stack([y, y * y])] * tags.target_tags.multi_output
    for target in first, *others:
        yield pd.DataFrame(X, columns=list("abcd")), target
        yield X.astype(np.float32), target
    if tags.input_tags.sparse:
        yield sparse.csr_matrix(X), first


def type_of(value):
    """Return what a script can rely on of a value, short of its contents."""
    if isinstance(value, np.ndarray) or sparse.issparse(value):
        return sparse.issparse(value), value.shape, value.dtype
    if isinstance(value, dict):
        return {key: type_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(type_of, value))
    return next(
        (kind for kind in (bool | np.bool_, Integral, Real) if isinstance(value, kind)), type(value).__name__
    )


def interface(model, X):
    """Return the type of each fitted attribute and each output, and None for parameters and other methods."""
    found = dict.fromkeys(model.get_params(deep=False))
    for name in dir(model):
        if name.startswith("_") or name.endswith("_request") or not hasattr(model, name):
            continue
        if name.endswith("_"):
            found[name] = type_of(getattr(model, name))
        elif inspect.isroutine(method := getattr(model, name)):
            found[name] = type_of(method(X)) if name in OUTPUTS else None
    return found


def arguments(method):
    """Return the names of a method's arguments, and whether it takes any other keyword too."""
    given = inspect.signature(method).parameters.values()
    return {each.name for each in given if each.kind is not each.VAR_KEYWORD}, any(
        each.kind is each.VAR_KEYWORD for each in given
    )


@functools.cache
def departures(name):
    """Return the names that depart, for each way to do so."""
    ours, theirs = (inspect.signature(kinds[name]).parameters for kinds in (OURS, THEIRS))
    found = {ADDED: set(), LACKING: set(), RETYPED: set()}
    found[NEW_DEFAULT] = {
        key for key in theirs.keys() & ours.keys() if ours[key].default != theirs[key].default
    }
    options = {
        key: value for key, value in QUICK.items() if key in theirs and (name, key) != ("RidgeCV", "cv")
    }
    for X, y in problems(THEIRS[name]()):
        with warnings.catch_warnings(action="ignore"):
            models = [kinds[name](**options).fit(X, y) for kinds in (OURS, THEIRS)]
            ours, theirs = (interface(model, X) for model in models)
        found[ADDED] |= ours.keys() - theirs.keys()
        found[LACKING] |= theirs.keys() - ours.keys()
        for key in ours.keys() & theirs.keys():
            found[RETYPED] |= {key} if ours[key] != theirs[key] else set()
            if inspect.isroutine(getattr(models[1], key)) and key not in models[1].get_params():
                (our_names, takes_any), (their_names, _) = (
                    arguments(getattr(model, key)) for model in models
                )
                found[ADDED] |= our_names - their_names
                found[LACKING] |= set() if takes_any else their_names - our_names
    return found


@pytest.mark.filterwarnings("ignore::FutureWarning")  # Reading scikit-learn's deprecated attributes.
@pytest.mark.parametrize("name", TWINS)
def test_the_table_has_every_departure(name):
    unlisted = {way: names - stated(name, way) for way, names in departures(name).items()}
    assert {way: names for way, names in unlisted.items() if names} == {}


@pytest.mark.parametrize("way", [ADDED, LACKING, RETYPED, NEW_DEFAULT])
def test_every_departure_in_the_table_is_real(way):
    untrue = [
        (names, word) for names, word in claims(way) if not any(word in departures(n)[way] for n in names)
    ]
    assert untrue == []


@pytest.mark.parametrize("name", TWINS)
def test_positional_parameters_are_those_of_scikit_learn(name):
    both = (inspect.signature(kinds[name]).parameters.values() for kinds in (OURS, THEIRS))
    ours, theirs = ([each.name for each in given if each.kind is not each.KEYWORD_ONLY] for given in both)
    assert ours == theirs


@pytest.mark.parametrize("name", sorted(OURS))
def test_a_pickle_from_another_version_warns(name, monkeypatch):
    pickled = pickle.dumps(OURS[name]())
    with warnings.catch_warnings(action="error"):
        assert vars(pickle.loads(pickled)).keys() == vars(OURS[name]()).keys()
    monkeypatch.setattr("eout.estimators.base.__version__", "99")
    with pytest.warns(
        InconsistentVersionWarning, match=f"{name} was pickled by eout {eout.__version__}, .* 99"
    ):
        pickle.loads(pickled)


def test_every_estimator_is_benchmarked():
    assert ENTRIES.keys() == OURS.keys()


def test_every_estimator_is_listed_with_a_page_that_describes_it():
    listed = []
    for names, link in rows_of(INDEX):
        page = (DOCS / re.search(r"\(([\w-]+\.md)", link)[1]).read_text("utf-8")
        listed += names_in(names)
        assert [name for name in names_in(names) if name not in page] == []
    assert sorted(listed) == sorted(OURS)
    assert set(re.findall(r"\*\*`(\w+)`\*\*", INDEX)) == OURS.keys() - THEIRS.keys()


def test_every_departure_is_of_an_estimator_with_a_namesake():
    subjects = {subject for row in rows_of(DEPARTURES) for subject in names_in(row[0])}
    assert [subject for subject in subjects if not fnmatch.filter(TWINS, subject)] == []
