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
    assert "'oops' on line 8" in notes[0]
    assert "2 rows with no 'y' (first on line 3)" in notes[1]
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
