"""Every output of a default study is searched for what belongs to single rows."""

import io
import re
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

import eout
from eout.api.privacy import without_cells
from eout.core.context import Context
from eout.model.coarse import coarsened, rounded_outwards

N_ROWS = 400


def staff(effect_of_person=0.0):
    rng = np.random.default_rng(0)
    person, (a, b) = rng.integers(110, size=N_ROWS), rng.normal(size=(2, N_ROWS))
    teams = rng.choice(["red", "green", "blue"], N_ROWS).astype(object)
    teams[:9] = ["secret-team"] * 3 + [f"secret-{k}" for k in range(4)] + ["secret-x", "SECRET-X"]
    bonus = np.round(rng.lognormal(8, 1, N_ROWS), 3).astype(object)
    bonus[::80] = "the secret's out, 'she' said"
    salary = 60_000 + 9000 * np.sin(2 * a) * np.cos(b) + 3000 * (teams == "red") + rng.normal(0, 500, N_ROWS)
    return pd.DataFrame(
        {
            "email": [f"person{k}@example.org" for k in person],
            "team": teams,
            "height": np.round(1700 + 80 * a, 3) + 1e-4,
            "weight": np.round(7000 + 900 * b, 3) + 1e-4,
            "bonus": bonus,
            "remark": [f"{'good' if k % 2 else 'poor'} work this year, secret{k}" for k in range(N_ROWS)],
            "salary": np.round(salary + effect_of_person * rng.normal(size=110)[person], 3) + 1e-4,
        }
    )


def outputs(table, target, folder, **options):
    """Return the text of all that is meant to be read, the model's text, its arrays, and the result."""
    table.to_csv(folder / "staff.csv", index=False)
    result = eout.learn(folder / "staff.csv", target, out=folder / "out", **options)
    read = "".join((folder / "out" / name).read_text("utf-8") for name in ("report.html", "result.json"))
    with zipfile.ZipFile(folder / "out/model.eout") as archive:
        arrays = [np.load(io.BytesIO(archive.read(n))) for n in archive.namelist() if n.endswith(".npy")]
        return read + repr(result), archive.read("manifest.json").decode(), arrays, result


@pytest.mark.parametrize("target", ["salary", "is_rich"])
def test_no_output_holds_a_cell_of_one_row(target, tmp_path):
    table = staff()
    if target == "is_rich":
        table["is_rich"] = table.pop("salary") > 61_000
    read, manifest, arrays, result = outputs(table, target, tmp_path)
    assert not re.search("secret|example.org", read + manifest, re.IGNORECASE)
    assert "could not be read as a number and counted as missing (a cell on line" in read
    assert "The model file must keep the labels of team; and the common words of remark." in repr(result)

    written = np.array(re.findall(r"\d+\.\d+", read + manifest), dtype=float)
    stored = np.concatenate([written, *(array.ravel() for array in arrays if array.dtype == np.float64)])
    own = table.select_dtypes("float").to_numpy().ravel()
    assert not np.isin(own.round(5), stored.clip(-1e9, 1e9).round(5)).any()
    assert not any(array.dtype == np.uint64 and array.size for array in arrays)
    assert all(line["family"] not in ("neighbors", "local") for line in result.to_dict()["ladder"])


def test_no_centre_of_a_kernel_is_a_row():
    table = staff()[["height", "weight", "salary"]]
    model = eout.learn(table, "salary", models=["kernel"]).model
    [(_, encoder, kernel)] = model.ensemble.members[0].parts
    rows = encoder.transform(model.parse(model.read(table))[0], Context())
    assert np.abs(rows[:, None] - kernel.centres).max(axis=2).min() > 1e-4


def test_rare_labels_that_are_needed_are_kept_and_announced_but_not_shown(tmp_path):
    read, manifest, _, result = outputs(staff(20_000), "salary", tmp_path, models=["linear"], test_size=0)
    counts = staff()["email"].value_counts()
    assert set(re.findall(r"person\d+@example.org", manifest)) == set(counts.index[counts >= 2])
    assert set(re.findall(r"person\d+@example.org", read)) == set(counts.index[counts >= 10])
    assert f"the labels of email ({counts.between(2, 9).sum()} with under 10 rows)" in repr(result)
    assert result.to_dict()["validation"]["estimate"] < 16_000


def test_neighbours_are_announced():
    result = eout.learn(staff(), "salary", models=["neighbors"], test_size=0)
    assert f"must keep {N_ROWS} training rows" in repr(result)


def test_digests_of_records_stay_in_the_folder(tmp_path):
    outputs(staff(), "salary", tmp_path, models=["linear"], test_size=0)
    assert len(eout.load(tmp_path / "out").profile.records) == N_ROWS
    assert not len(eout.load(shutil.copy(tmp_path / "out/model.eout", tmp_path)).profile.records)


@pytest.mark.parametrize(
    ("note", "tidied"),
    [
        ("In 'age', one cell ('O'Neil' on line 4).", "In 'age', one cell (a cell on line 4)."),
        ("In 'age', one cell ('the boys' \"den\"' on line 4).", "In 'age', one cell (a cell on line 4)."),
        ("In 'age', spellings were merged, reading 'Ab' as 'ab'.", "In 'age', spellings were merged."),
        ("Read the sheet 'Q1' of a user's file.", "Read the sheet 'Q1' of a user's file."),
        (
            "In 'age', '>98.5' on line 9 was read as 98.5, as each bound is read as its limit.",
            "In 'age', a cell on line 9 was read as a number, as each bound is read as its limit.",
        ),
    ],
)
def test_a_note_keeps_names_and_loses_cells(note, tidied):
    assert without_cells(note, {"age"}.__contains__) == tidied


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e300])
def test_rounding_moves_only_values_of_few_rows_and_only_a_little(scale):
    values = np.sort(np.append(np.random.default_rng(0).lognormal(0, 2, 500), [0.123456] * 5)) * scale
    rounded = coarsened(values)
    assert np.intersect1d(rounded, values).tolist() == [0.123456 * scale]
    assert np.abs(rounded / values - 1).max() < 0.06
    low, high = rounded_outwards(values[:1], values[-1:])
    assert low < values[0] < values[-1] < high < 1.1 * values[-1]


@pytest.mark.parametrize("error", [MemoryError, eout.InputError, ZeroDivisionError])
def test_an_optional_step_never_costs_the_model(error, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr("eout.study.explain.explanation.learning_curve", fail)
    result = eout.learn(staff()[["team", "height", "salary"]], "salary", models=["additive"]).to_dict()
    assert result["test"]["estimate"] > 0
    assert any("the learning curve" in note for note in result["notes"])
