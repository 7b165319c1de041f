import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

# No deadline: the first example may have to compile a kernel.
settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public tables, course files and published answers."""
    folder = os.environ.get("EOUT_DATA")
    if not folder:
        pytest.skip("EOUT_DATA does not name the folder of public data")
    return Path(folder)


@pytest.fixture(scope="session")
def answers(data):
    """The published answers, by id."""
    return {entry["id"]: entry for entry in json.loads((data / "answers.json").read_text("utf-8"))["answers"]}


@pytest.fixture(autouse=True)
def no_earlier_looks():
    """Each test is the first to look at its sealed rows."""
    if looks := sys.modules.get("eout.api.looks"):
        looks._process_log.clear()


@pytest.fixture(autouse=True)
def failed_candidates(monkeypatch):
    """A study carries on without a candidate that failed, which would hide the fault from the test."""
    from eout.study.selection.race import Race

    failures, note = [], Race._note

    def watched(race, trial, outcome):
        if isinstance(outcome, str) and outcome.startswith("it failed"):
            failures.append(f"{trial.candidate.name}: {outcome}")
        note(race, trial, outcome)

    monkeypatch.setattr(Race, "_note", watched)
    yield failures
    assert not failures


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs fork, signals or symbolic links")
