"""docs/estimators.md lists every estimator, and every way in which its parameters depart from scikit-learn's."""

import fnmatch
import inspect
import re
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils import all_estimators

import eout

DOCS = Path(__file__).parents[1] / "docs"
INDEX, DEPARTURES = (DOCS / "estimators.md").read_text().split("## Departures")
THEIRS = dict(all_estimators())
OURS = {
    name: kind
    for name in eout.__all__
    if isinstance(kind := getattr(eout, name), type) and issubclass(kind, BaseEstimator)
}
TWINS = sorted(OURS.keys() & THEIRS.keys())


def rows_of(text):
    return [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("| ")][1:]


def names_in(cell):
    return re.findall(r"`([\w*]+)`", cell)


def stated(name, pattern):
    """Return the parameters that the table's rows on this estimator name where `pattern` matches."""
    cells = [
        how
        for subjects, how, _ in rows_of(DEPARTURES)
        if any(fnmatch.fnmatchcase(name, subject) for subject in names_in(subjects))
    ]
    return {word for cell in cells for phrase in re.findall(pattern, cell) for word in names_in(phrase)}


@pytest.mark.parametrize("name", TWINS)
def test_parameters_and_defaults_are_those_of_scikit_learn(name):
    ours, theirs = (inspect.signature(kinds[name]).parameters for kinds in (OURS, THEIRS))
    added = stated(name, r"\bAdds? [^.]*")
    assert theirs.keys() <= ours.keys()
    assert ours.keys() - theirs.keys() <= added
    assert not added & theirs.keys()
    changed = {key for key in theirs if ours[key].default != theirs[key].default}
    assert changed == stated(name, r"`\w+` defaults to")
    positional = [[key for key, p in each.items() if p.kind is not p.KEYWORD_ONLY] for each in (ours, theirs)]
    assert positional[0] == positional[1]


def test_every_estimator_is_listed_with_a_page_that_describes_it():
    listed = []
    for names, link in rows_of(INDEX):
        page = (DOCS / re.search(r"\(([\w-]+\.md)", link)[1]).read_text()
        listed += names_in(names)
        assert [name for name in names_in(names) if name not in page] == []
    assert sorted(listed) == sorted(OURS)
    assert set(re.findall(r"\*\*`(\w+)`\*\*", INDEX)) == OURS.keys() - THEIRS.keys()


def test_every_departure_is_of_an_estimator_with_a_namesake():
    subjects = {subject for row in rows_of(DEPARTURES) for subject in names_in(row[0])}
    assert [subject for subject in subjects if not fnmatch.filter(TWINS, subject)] == []
