import numpy as np
import pytest
from numpy.testing import assert_allclose

import eout
from tests.model.samples import FOLDER, NEW_ROWS, SAMPLES, predictions, rows_for


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_every_kind_of_model_says_the_same_of_a_row_alone(sample):
    model, rows = eout.load(sample), rows_for(sample)
    assert_allclose(np.vstack([predictions(model, row) for row in rows]), predictions(model, rows), atol=1e-9)


@pytest.mark.parametrize("spell", [str, str.upper])
def test_an_extra_field_that_holds_a_list_is_ignored(spell):
    model = eout.load(FOLDER / "version1_regression.eout")
    row = {spell(name): cell for name, cell in NEW_ROWS[0].items()}
    assert_allclose(model.predict(row | {"tags": ["a", "b"]}), model.predict(NEW_ROWS[:1]))


def test_positions_from_zero_are_not_taken_for_those_of_a_table_without_a_header():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 100))
    model = eout.learn(np.column_stack([a, b, 3 * a + noise / 10]), "last", models=["linear"]).model
    assert model.predict({"0": 1.0, "1": -1.0, "2": 0.0}) == pytest.approx([3], abs=0.2)
