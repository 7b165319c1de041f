import numpy as np
import pytest

from eout import KNeighborsClassifier


@pytest.fixture(scope="module")
def usps(data):
    parts = (np.loadtxt(data / f"course/usps/zip.{part}.gz") for part in ("train", "test"))
    return [(part[:, 1:], part[:, 0]) for part in parts]


def assert_errors(entry, ks, train, test):
    for name, rows in ("e_in", train), ("e_out", test):
        errors = [1 - KNeighborsClassifier(k).fit(*train).score(*rows) for k in ks]
        assert errors == pytest.approx(entry["values"][name], abs=entry["abs_tol"])


def test_ntu_homework(data, answers):
    entry = answers["ntu_tech_knn"]
    parts = (np.loadtxt(data / file) for file in entry["files"])
    assert_errors(entry, [1, 3, 5, 7, 9], *((part[:, :-1], part[:, -1]) for part in parts))


def test_twos_against_threes(usps, answers):
    parts = ((X[np.isin(y, [2, 3])], y[np.isin(y, [2, 3])]) for X, y in usps)
    assert_errors(answers["esl_ex2_8_knn"], [1, 3, 5, 7, 15], *parts)


def test_all_digits(usps, answers):
    train, (X, y) = usps
    mistakes = np.sum(KNeighborsClassifier(1).fit(*train).predict(X) != y)
    assert mistakes == answers["usps_1nn"]["values"]["test_mistakes"]
