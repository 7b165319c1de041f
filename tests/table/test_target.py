import json

import numpy as np
import pytest

from eout.core.errors import InputError
from eout.table.read import read_table
from eout.table.target import Target, infer_target, labelled_rows, parse_target
from tests.table.helpers import as_csv, fit, save


def from_text(folder, cells):
    return save(folder, as_csv([["x", "y"], *([0.5, cell] for cell in cells)]))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["6.0000000e+00", "5.0000000e+00"], (5, 6)),
        (["+1", "-1"], (-1, 1)),
        (["0.5", "1.5"], (0.5, 1.5)),
        (["True", "False"], (False, True)),
        (["TRUE", "FALSE"], ("FALSE", "TRUE")),
        (["007", "120"], ("007", "120")),
        (["Yes", "Yes", "yes ", "No", "NA", "?", "-"], ("No", "Yes")),
        (["NA", "EU", "APAC"], ("APAC", "EU", "NA")),
        (["None", "Mild", "Severe"], ("Mild", "None", "Severe")),
        (["1", "2", "NA", "None"], (1, 2)),
        (["1", "2", "other"], ("1", "2", "other")),
    ],
)
def test_classes_of_a_text_file(cells, classes, tmp_path):
    target = fit(from_text(tmp_path, cells * 5)).target
    assert repr(target.classes) == repr(classes)
    assert repr(Target.from_json(json.loads(json.dumps(target.to_json())))) == repr(target)


@pytest.mark.parametrize("classes", [(False, True), (0, 1), (0.0, 1.0), ("a", "b"), ("0", "1")])
def test_labels_in_memory_come_back_as_given(classes):
    for cells in (list(classes) * 3, np.array(classes * 3)):
        fitted = fit({"x": np.arange(6) / 2, "y": cells})
        assert repr(fitted.target.classes) == repr(classes)
        assert fitted.y.tolist() == [0, 1] * 3


def test_the_task_is_guessed_and_can_be_chosen():
    grades, rings = read_table({"y": np.arange(70) % 7}), read_table({"y": np.arange(280) % 28})
    assert infer_target(grades, "y", None).task == "classification"
    assert infer_target(rings, "y", None).task == "regression"
    assert infer_target(grades, "y", "regression").classes == ()
    assert len(infer_target(rings, "y", "classification").classes) == 28


def test_rows_without_a_target_are_counted_and_classes_are_kept(tmp_path):
    table = read_table(from_text(tmp_path, ["1.0e+00", "", "5.0e+00", "3", "?", "1", "oops"]))
    rows, notes = labelled_rows(table, "y", ["1", "5"])
    assert rows.tolist() == [0, 2, 5]
    assert "2 rows with no 'y' (first on line 3)" in notes[0]
    assert "out of 5" in notes[1]
    with pytest.raises(InputError, match="No row has '7'"):
        labelled_rows(table, "y", ["1", "7"])


def test_a_class_that_training_never_saw_is_minus_one():
    for known, new in (([1, 2], ["2", 3, 1.0]), (["a", "bb"], ["BB", "c", "a"])):
        target = infer_target(read_table({"y": known}), "y", None)
        assert parse_target(read_table({"Y": new}), target).tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("cells", "task", "message"),
    [
        (["a", "a"], None, "is 'a' in every training row"),
        ([2.5, 2.5], "regression", "is '2.5' in every training row"),
        (["", "?"], None, "empty"),
        ([1.5, "-inf", 2.5], None, "infinite.*line 3"),
        ([1, 0, "Infinity"], None, "infinite.*line 4"),
        (["a", "b"], "regression", "Regression needs numbers.*'a' on line 2"),
        ([f"k{index}" for index in range(50)], None, "like an id"),
        ([index / 7 for index in range(50)], "classification", "--task regression"),
        ([f"k{index // 3}" for index in range(3300)], None, "limit is 1,000"),
    ],
)
def test_targets_that_cannot_be_learned(cells, task, message, tmp_path):
    table = read_table(from_text(tmp_path, cells), expected=["y"])
    with pytest.raises(InputError, match=message):
        infer_target(table.take(labelled_rows(table, "y")[0]), "y", task)


@pytest.mark.parametrize(
    "classes", [[], [1], [1, 1], [2, 1], [1, "a"], [[1], [2]], [0.5, np.nan], [1, 10**400]]
)
def test_damaged_classes_are_refused(classes):
    with pytest.raises(InputError):
        Target.from_json(Target("y", "classification").to_json() | {"classes": classes})


@pytest.mark.parametrize("labels", [["False", "True"], [False, True], [str(2**62 + 1), str(2**62 + 2)]])
def test_labels_in_a_frame_are_not_converted(labels):
    assert list(fit({"x": [1.5, 2.5] * 5, "y": labels * 5}).target.classes) == labels


def test_long_whole_numbers_stay_different_classes():
    assert fit({"x": [1.5, 2.5] * 5, "y": [2**62 + 1, 2**62 + 2] * 5}).y.tolist() == [0, 1] * 5


def test_test_rows_may_lack_one_of_the_chosen_classes():
    table = read_table({"x": [1, 2, 3], "y": ["a", "c", "a"]}, like=["x", "y"], target="y")
    assert labelled_rows(table, "y", ["a", "b"])[0].tolist() == [0, 2]


AMOUNTS = [f"{1000 * row + 0.5}" for row in range(200, 400)]


@pytest.mark.parametrize(("cell", "value"), [("1.6M", 1.6e6), (">100", 100), ("400000+", 4e5), ("<0.5", 0.5)])
def test_an_unusual_target_is_read(cell, value, tmp_path):
    fitted = fit(from_text(tmp_path, [*AMOUNTS, cell]))
    assert fitted.y.tolist() == [*map(float, AMOUNTS), value]


@pytest.mark.parametrize("rare", [["4+"], ["3a"], ["4-6"], ["many"] * 5])
def test_a_rare_class_among_numbers_is_kept(rare, tmp_path):
    fitted = fit(from_text(tmp_path, [*"0123" * 100, *rare, "NA"]))
    assert set(fitted.target.classes) == {*"0123", *rare}
    assert len(fitted.y) == 400 + len(rare)


@pytest.mark.parametrize(("usual", "odd"), [(AMOUNTS, "10-20"), (AMOUNTS, "five"), ([*"0123"] * 50, "many")])
def test_a_number_that_cannot_be_read_is_refused(usual, odd, tmp_path):
    path = from_text(tmp_path, [*usual, odd])
    with pytest.raises(InputError, match=rf"'{odd}' on line 202.*--missing"):
        fit(path)
    assert len(fit(path, missing=odd).y) == 200


def test_a_duration_is_said_to_be_in_hours(tmp_path):
    fitted = fit(from_text(tmp_path, ["45:00", "1:30:00", "1:15:00", "54:00"]))
    assert (fitted.y.tolist(), fitted.target.reason[-8:]) == ([0.75, 1.5, 1.25, 0.9], "in hours")


def test_a_missing_code_is_no_target(tmp_path):
    fitted = fit(from_text(tmp_path, [*AMOUNTS, "-999", "-999"]))
    assert len(fitted.y) == len(AMOUNTS)
    assert fitted.target.numbers.missing == (-999,)
    assert fit(from_text(tmp_path, ["1", "2", "3", "99"] * 5)).target.classes == (1, 2, 3, 99)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["Jan-24", "Feb-24"],
        [20240131, 20240201, 20240301],
        np.array(["2024-01-31", "2024-02-01"], "M8[D]"),
    ],
)
def test_dates_are_never_classes(cells):
    with pytest.raises(InputError, match="holds dates"):
        fit({"x": np.arange(10.0 * len(cells)), "y": np.tile(cells, 10)})


@pytest.mark.parametrize("classes", [("AA", "Aa", "aa"), ("1.1", "1.10", "1.2")])
def test_similar_spellings_are_different_classes(classes, tmp_path):
    path = from_text(tmp_path, classes * 10)
    assert fit(path).target.classes == classes
    assert labelled_rows(read_table(path), "y", classes[1:])[0][:4].tolist() == [1, 2, 4, 5]


@pytest.mark.parametrize(
    ("classes", "positive"),
    [
        ((0, 1), 1),
        ((-1.0, 1.0), 1),
        ((False, True), 1),
        (("YES", "no"), 0),
        (("ja", "nein"), 0),
        (("F", "T"), 1),
    ]
    + [(classes, None) for classes in [("F", "M"), (1, 2), (0, 1, 2), ("1", "yes"), ()]],
)
def test_the_natural_positive_class(classes, positive):
    assert Target("y", "classification", classes=classes).natural_positive == positive
